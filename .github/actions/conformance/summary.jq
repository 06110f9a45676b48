# report.json as a job summary in Markdown.

# Names and messages come from targets and clusters, and must stay text.
def text: tostring | .[:500] | gsub("\\s+"; " ") | gsub("(?<c>[^A-Za-z0-9 ,./-])"; "&#\(.c | explode[0]);");
def row: "| " + (map(text) | join(" | ")) + " |";
def table(head; rows): [rows | row] | select(length > 0) | "", (head | row), (head | map("---") | row), .[];

def notes: [
    (select(.extended) | "extended"),
    (.tries | values | select(.passed > 0) | "flaky: \(.passed) of \(add) tries passed"),
    (select(.knownFailure) | (if .verdict == "passed" then "unexpected pass" else "known" end) + ": " + .knownFailure)
] | join("; ");
def cause: if .violations == [] then .reason // "" else .violations[0] | "\(.requirement): \(.message)" end;

.scenarios as $scenarios
| def count($profile; $verdict): $scenarios | map(select(.profile == $profile and .verdict == $verdict)) | length;

"## ipamcheck: \([.target.name, .target.version | values] | join(" ") | text)",
"",
"Kubernetes \(.cluster.kubernetes // "was not started" | text) (\(.backend)), ipamcheck \(.ipamcheck | text), \(.seconds | round) s",
(select(.interrupted or .error) | "", "**The run was cut short:** \(.error // "interrupted" | text)"),
table(
    ["Harm", "Broken requirement", "Rule", "Scenarios"];
    .brokenRequirements[]? | [.harm, .requirement + (if .excuse then " (\(.excuse))" else "" end), .text, .folded]
),
table(
    ["Mended\(if .failOnMended then ", which fails the job" else "" end): remove it from the known failures"];
    select(.upgrade | not) | ($scenarios[] | select(.verdict == "passed" and .knownFailure) | .name), .mendedFindings[]? | [.]
),
table(
    ["Profile", "Result", "Passed", "Failed", "Inconclusive", "Unsupported", "Skipped"];
    (.profiles[], ($scenarios | select(any(.profile == null)) | {result: ""}))
    | [.name // "no profile", .result, count(.name; "passed", "failed", "inconclusive", "unsupported", "skipped")]
),
([table(
    ["Scenario", "Verdict", "Why", "Notes"];
    $scenarios[] | select(.verdict == "failed" or .verdict == "inconclusive" or .knownFailure)
    | [.name, .verdict, cause, notes]
)] | select(length > 0) | "", "<details><summary>Each scenario</summary>", .[], "", "</details>")
