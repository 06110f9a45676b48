//! From a name or a file to a valid target.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use serde_json::{Value, json};

use super::alarms::Alarms;
use super::file::Install;
use super::{Feature, NodeSetting, ReadySign, Setting, Target, TargetFile, is_path, template};
use crate::model::catalogue::CATALOGUE;
use crate::model::error::{Error, Result};
use crate::spec::scenario::{check_name, check_replica_count, suite};
use crate::spec::yaml::{self, Node, Problem, Problems, Source, did_you_mean};

pub(super) static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/targets");

pub(crate) fn built_in_names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.files().filter_map(|file| file.path().to_str()?.strip_suffix(".yaml"))
}

impl Target {
    /// Loads a built-in target by its name, or else a file, and sets its variables.
    pub fn load(name_or_file: &str, settings: &BTreeMap<String, String>) -> Result<Self> {
        let path = Path::new(name_or_file);
        let (source, folder) = match BUILT_IN.get_file(format!("{name_or_file}.yaml")) {
            Some(file) => (Source::decode(format!("targets/{name_or_file}.yaml"), file.contents())?, None),
            None if path.exists() || name_or_file.contains(['/', '.']) => (Source::read(path)?, path.parent()),
            None => {
                let message = format!("`{name_or_file}` is neither a built-in target nor a file");
                return Err(Error::usage(message).help(did_you_mean(name_or_file, built_in_names())));
            }
        };
        Self::from_source(&source, folder, settings)
    }

    /// The fields of a built-in target, whose variables need not be set for that.
    pub fn describe_built_in(name: &str) -> Result<TargetFile> {
        let bytes = BUILT_IN.get_file(format!("{name}.yaml")).map(|file| file.contents()).unwrap_or_default();
        Source::decode(name.into(), bytes)?.sole_document()
    }

    /// A built-in target's file, as the start of a user's own, with these defaults for its variables.
    pub fn copy_of_built_in(name: &str, settings: &[(String, String)]) -> Result<String> {
        let Some(text) = BUILT_IN.get_file(format!("{name}.yaml")).and_then(|file| file.contents_utf8()) else {
            return Err(
                Error::usage(format!("`{name}` is no built-in target")).help(did_you_mean(name, built_in_names()))
            );
        };
        let file = Self::describe_built_in(name)?;
        if file.has_package() {
            let message = format!("`{name}` needs files that are built in too");
            return Err(Error::usage(message).help("start from node-ipam-controller, which is of the same sort"));
        }
        let lines = text.split_inclusive('\n').filter(|line| !line.starts_with("testedWith:"));
        let mut copy = lines.collect::<String>().replacen("\nname: ", "\nname: my-", 1);
        for (key, value) in BTreeMap::from_iter(settings.iter().cloned()) {
            let Some(default) = file.variables.get(&key) else {
                let help = did_you_mean(&key, file.variables.keys().map(String::as_str));
                return Err(Error::usage(format!("--set {key}: `{name}` has no such variable")).help(help));
            };
            let old = format!("{key}: {}", default.as_deref().unwrap_or("null"));
            copy = copy.replacen(&old, &format!("{key}: {}", yaml::flow(&json!(value))), 1);
        }
        Ok(copy)
    }

    pub fn from_source(source: &Source, folder: Option<&Path>, settings: &BTreeMap<String, String>) -> Result<Self> {
        let mut documents = source.documents()?;
        // A file may keep a target beside its scenarios.
        if documents.len() > 1 {
            documents.retain(|document| document.get("kind").and_then(Node::text) != Some("Scenario"));
        }
        let Some(document) = documents.first() else {
            return Err(source.error([Problem::new("there is no target in this file").help("see `ipamcheck init`")]));
        };
        if let Some(second) = documents.get(1) {
            return Err(source.error([second.problem("a second target").help("use a file for each")]));
        }
        let mut problems = Problems::default();
        let target = read_document(document, source, folder, Some(settings), &mut problems);
        problems.check(source)?;
        target.ok_or_else(|| Error::usage(format!("{}: not a target", source.name())))
    }
}

/// Without `settings` the file is only checked, so variables need no value.
pub(crate) fn read_document(
    document: &Node,
    source: &Source,
    folder: Option<&Path>,
    settings: Option<&BTreeMap<String, String>>,
    problems: &mut Problems,
) -> Option<Target> {
    problems.note(yaml::check_header(document, "Target"))?;
    let before = problems.count();
    let file: TargetFile = document.read_fields(problems).filter(|_| problems.count() == before)?;
    check_fields(&file, document, problems);
    let variables = variables(&file, document.field("variables"), settings, problems);
    check_templates(&file, document, &variables, problems);
    file.blocks.check(document.field("blocks"), &variables, problems);
    let alarms = Alarms::with(&file.fail_on_log).map_err(|(pattern, error)| {
        let fault = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        let problem =
            document.field("failOnLog").find(pattern).problem(format!("this is no regular expression: {fault}"));
        problem.help("put a backslash before each bracket or other sign that stands for itself")
    });
    let alarms = problems.note(alarms).filter(|_| problems.count() == before)?;
    let context = template::object_context(&variables, None, json!({}));
    let mut objects = Vec::new();
    for (install, place) in file.objects.iter().zip(document.field("objects").items()) {
        let read = read_objects(install, &context, folder, settings.is_some());
        objects.extend(problems.note(read.map_err(|problem| problem.at(place.at))).into_iter().flatten());
    }
    let (digest, folder) = (document.digest(), folder.map(PathBuf::from));
    Some(Target { file, digest, objects, variables, alarms, folder, source: source.clone() })
}

fn check_fields(file: &TargetFile, document: &Node, problems: &mut Problems) {
    problems.note(check_name("target", &file.name, document.field("name")));
    problems.note(check_replica_count(file.replicas.unwrap_or(1), document.field("replicas")));
    for (companion, place) in file.companions.iter().zip(document.field("companions").items()) {
        problems.note(check_name("companion", &companion.name, place.field("name")));
    }
    for profile in file.profiles.iter().filter(|name| CATALOGUE.profile(name).is_none()) {
        let at = document.field("profiles").find(profile).at;
        problems.push(Problem::unknown("profile", profile, CATALOGUE.profile_names()).at(at));
    }
    let mut require = |holds: bool, field: &str, message: &str, help: &str| {
        if !holds {
            problems.push(document.field(field).problem(message).help(help));
        }
    };
    let forms = "list the program and its arguments, or give an `image`, a `chart` or `manifests`; or, for an existing cluster, its `pools`";
    let has_form = file.can_run_outside() || file.has_package() || file.is_running();
    require(has_form, "command", "the target has no command", forms);
    // Nothing but marked nodes is made in an existing cluster.
    let describes =
        ["apiVersion", "kind", "name", "description", "profiles", "families", "features", "variables", "pools"];
    let observes = ["node", "blocks", "startup", "patience", "quiet", "requires", "testedWith"];
    let fields = document.entries().iter().filter_map(|(key, _)| key.text());
    for field in fields.filter(|it| file.is_running() && !describes.contains(it) && !observes.contains(it)) {
        let message = format!("`{field}` does not go with `pools`");
        require(false, field, &message, "an existing cluster's allocator runs as it is");
    }
    require(file.chart.is_none() || file.manifests.is_empty(), "manifests", "there is a chart too", "keep one");
    let images_are_used = file.has_package() || file.local_images.is_empty();
    require(images_are_used, "localImages", "nothing would run these images", "give a `chart` or `manifests`");
    require(file.image.is_none() || file.tools.is_empty(), "tools", "an image cannot use `tools`", "put them in it");
    require(!file.families.is_empty(), "families", "the target claims no family", "list `ipv4`, `ipv6` or both");
    require(file.ready.is_none() || !file.has_only_agents(), "ready", "node agents are not probed", "remove it");
    let probes_pods = file.runs_in_cluster() && matches!(file.ready, Some(ReadySign::Path(_)));
    require(
        !probes_pods,
        "ready",
        "a pod's ports are out of reach",
        "give `log` a text that it prints once it is ready",
    );
    match &file.ready {
        Some(ReadySign::Log(text)) => require(!text.is_empty(), "ready", "any line would do", "give `log` a text"),
        Some(ReadySign::Path(path)) => require(is_path(path), "ready", "this is no path", "write one such as /readyz"),
        None => {}
    }
    let account_is_whole = file.service_account.is_none() || file.account().is_some();
    require(account_is_whole, "serviceAccount", "the account has no namespace", "write it as NAMESPACE/NAME");
    let pool_is_whole = file.pool_object.as_ref().is_none_or(is_named_object);
    require(pool_is_whole, "poolObject", "the pool object is not whole", WHOLE_OBJECT);
    for (field, is_given) in
        [("poolCommand", file.pool_command.is_some()), ("poolForEachRange", file.pool_for_each_range)]
    {
        let help = "give `poolObject` the `apiVersion`, `kind` and name of what is stored";
        require(!is_given || file.pool_object.is_some(), field, "there is no pool object", help);
    }
    if let Some(tool) = &file.pool_command {
        let is_whole = !tool.create.is_empty() && !tool.delete.is_empty();
        require(is_whole, "poolCommand", "a command is empty", "list the program and its arguments");
        let are_texts = tool.refusals.iter().all(|it| !it.trim().is_empty());
        require(are_texts, "poolCommand", "any failure would be a refusal", "remove the empty text from `refusals`");
        require(file.can_run_outside(), "poolCommand", "it runs only beside a `command`", "leave it to `poolObject`");
    }
    for (field, is_given) in
        [("nodeStdin", file.node_stdin.is_some()), ("nodeRetryCodes", !file.node_retry_codes.is_empty())]
    {
        require(!is_given || !file.node_command.is_empty(), field, "there is no agent", "give a `nodeCommand`");
    }
    let are_failures = file.node_retry_codes.iter().all(|code| (1..=255).contains(code));
    require(are_failures, "nodeRetryCodes", "this is no code of a failure", "use codes from 1 to 255");
    let has_stdin = file.node_stdin.is_some() || file.pool_command.as_ref().is_some_and(|it| it.stdin.is_some());
    require(
        file.image.is_none() || !has_stdin,
        "image",
        "a container has no standard input",
        "put the text in `files`",
    );
    let help = "give prefix lengths, with `minMask` at most `maxMask`, such as {minMask: 20, maxMask: 32}";
    require(file.block_sizes.are_possible(), "blockSizes", "no block has such a size", help);
    require(
        file.fail_on_log.iter().all(|it| !it.is_empty()),
        "failOnLog",
        "any line would match",
        "remove the empty pattern",
    );
    require(file.node_objects.iter().all(is_named_object), "nodeObjects", "an object here is not whole", WHOLE_OBJECT);
    let presets_are_whole = file.blocks.preset.iter().all(|preset| is_named_object(&preset.object));
    require(presets_are_whole, "blocks", "an object in `preset` is not whole", WHOLE_OBJECT);
    let ports_differ = file.port_names().collect::<BTreeSet<_>>().len() == file.port_names().count();
    require(ports_differ, "ports", "two ports have the same name", "rename one, here or in a companion");
    let hides_ports = file.port_names().next().is_some() && file.variables.contains_key("ports");
    require(!hides_ports, "variables", "the variable `ports` hides the named ports", "rename the variable");
    let all_have_commands = file.companions.iter().all(|companion| !companion.command.is_empty());
    require(all_have_commands, "companions", "a companion has no command", "list the program and its arguments");
    let companions_can_run = file.companions.is_empty() || file.can_run_outside();
    require(companions_can_run, "companions", "pods could not reach these", "put them in the chart or the manifests");
    let has_replicas = file.has(Feature::Replicas) || file.replicas.is_some();
    if file.has_only_agents() {
        require(!has_replicas, "nodeCommand", "agents have no replicas", "leave `replicas` out");
        require(file.args.is_empty(), "args", "nothing takes these", "put them in `nodeCommand`");
    }
    require(file.node.as_ref().is_none_or(Value::is_object), "node", "`node` is no map", "write part of a Node");
    let names_are_plain = file.files.keys().all(|name| Path::new(name).file_name().is_some_and(|last| last == &**name));
    require(names_are_plain, "files", "a config file's name is a path", "use a plain name; it is written to {{ dir }}");
}

const WHOLE_OBJECT: &str = "give it `apiVersion`, `kind` and `metadata.name`";

fn is_named_object(object: &Value) -> bool {
    [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]].iter().all(|field| field.is_string())
}

fn variables(
    file: &TargetFile,
    place: &Node,
    settings: Option<&BTreeMap<String, String>>,
    problems: &mut Problems,
) -> BTreeMap<String, String> {
    for name in settings.into_iter().flat_map(BTreeMap::keys).filter(|name| !file.variables.contains_key(*name)) {
        let help = match file.variables.is_empty() {
            true => "declare it under `variables:`".into(),
            false => did_you_mean(name, file.variables.keys().map(String::as_str)),
        };
        problems.push(place.problem(format!("--set {name}: the target has no such variable")).help(help));
    }
    let built_in = template::context(&BTreeMap::new(), &Setting::sample(&[]));
    let mut values = BTreeMap::new();
    for (name, default) in &file.variables {
        let value = settings.and_then(|settings| settings.get(name)).or(default.as_ref());
        if built_in.get(name).is_some() || name == "node" {
            problems
                .push(place.field(name).problem(format!("`{name}` is a built-in name")).help("rename the variable"));
        } else if value.is_none() && settings.is_some() {
            let help = format!("give it with --set {name}=VALUE");
            problems.push(place.field(name).problem(format!("the variable `{name}` has no value")).help(help));
        }
        values.insert(name.clone(), value.cloned().unwrap_or_default());
    }
    values
}

fn check_templates(file: &TargetFile, document: &Node, variables: &BTreeMap<String, String>, problems: &mut Problems) {
    let pools = template::sample_pools(file);
    let launch_with = |pools| template::for_launch(template::context(variables, &Setting::sample(pools)), file, &[]);
    let (launch, companion, mut agent) = (launch_with(&pools), launch_with(&[]), launch_with(&pools));
    agent["node"] = json!("sample");
    let blocks = NodeSetting::sample_blocks();
    let for_node =
        |block| template::object_context(variables, pools.first(), NodeSetting::sample(&blocks, None).names(block));
    let (node_object, one_block) = (for_node(None), for_node(blocks.first()));
    let pool = template::object_context(variables, pools.first(), json!({}));
    let node = template::object_context(variables, None, json!({"node": "sample"}));
    let bare = template::object_context(variables, None, json!({}));
    let of_launch = ["command", "args", "env", "files", "chart", "poolCommand"].map(|field| (field, &launch));
    let of_fields = of_launch.into_iter().chain([
        ("image", &bare),
        ("manifests", &bare),
        ("localImages", &bare),
        ("poolObject", &pool),
        ("node", &node),
        ("nodeCommand", &agent),
        ("nodeStdin", &agent),
        ("nodeObjects", &node_object),
        ("companions", &companion),
    ]);
    let presets = file.blocks.preset.iter().zip(document.field("blocks").field("preset").items());
    let of_presets = presets.map(|(preset, place)| (place, if preset.each_block { &one_block } else { &node_object }));
    for (templates, context) in of_fields.filter_map(|(field, it)| Some((document.get(field)?, it))).chain(of_presets) {
        let mut templates = templates.clone();
        templates.visit_scalars(&mut |scalar| {
            let rendered = template::text(scalar.text().unwrap_or_default(), context);
            problems.note(rendered.map_err(|problem| problem.at(scalar.at)));
        });
    }
}

fn read_objects(
    install: &Install,
    context: &Value,
    folder: Option<&Path>,
    to_run: bool,
) -> Result<Vec<Value>, Problem> {
    let mut objects = match install {
        Install { object: Some(object), file: None, .. } => vec![template::object(object, context)?],
        Install { object: None, file: Some(file), .. } => {
            let path = template::text(file, context)?;
            let is_literal = path == *file;
            if !is_literal && !to_run {
                return Ok(Vec::new());
            }
            let read = match (folder, BUILT_IN.get_file(&path)) {
                (None, Some(file)) if is_literal => Source::decode(path, file.contents()).and_then(|it| manifest(&it)),
                (Some(folder), _) if is_literal => manifests_under(folder.join(path)),
                _ => manifests_under(path.into()),
            };
            read.map_err(|error| Problem::new(format!("cannot use this file:\n{error}")))?
        }
        _ => return Err(Problem::new("it is unclear what to install").help("give either `object` or `file`")),
    };
    objects.retain(|object| !install.except.iter().any(|kind| object["kind"] == **kind));
    if !objects.iter().all(is_named_object) {
        return Err(Problem::new("an object here is not whole").help(WHOLE_OBJECT));
    }
    Ok(objects)
}

fn manifests_under(path: PathBuf) -> Result<Vec<Value>> {
    let files = suite::files_under(&[path])?;
    let objects = files.iter().map(|file| manifest(&Source::read(file)?)).collect::<Result<Vec<_>>>()?;
    // A folder of CRDs often has one, and it is no object of the cluster.
    Ok(objects.into_iter().flatten().filter(|object| object["kind"] != "Kustomization").collect())
}

/// The objects of a Kubernetes manifest, with lists taken apart.
pub(crate) fn manifest(source: &Source) -> Result<Vec<Value>> {
    let documents = source.documents()?;
    let objects = documents.iter().flat_map(|document| match document.get("kind").and_then(Node::text) {
        Some("List") => document.field("items").items(),
        _ => std::slice::from_ref(document),
    });
    objects.map(|object| object.read().map_err(|problem| source.error([problem]))).collect()
}
