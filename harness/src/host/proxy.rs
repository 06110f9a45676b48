//! HTTP proxies that the environment names.

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

/// The proxy that `HTTPS_PROXY`, `NO_PROXY` and related variables name for `url`, with its credentials.
pub(crate) fn proxy_for(url: &Uri) -> Option<String> {
    // It decides as curl does, but hands the proxy out without its credentials.
    Matcher::from_env().intercept(url)?;
    let own = format!("{}_proxy", url.scheme_str()?);
    let names = [own.to_uppercase(), own, "ALL_PROXY".into(), "all_proxy".into()];
    let proxy = names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))?;
    Some(if proxy.contains("://") { proxy } else { format!("http://{proxy}") })
}

/// A URL that is safe to print, even if it is malformed.
pub(crate) fn without_credentials(url: &str) -> String {
    let Some((before, place)) = url.rsplit_once('@') else { return url.into() };
    before.split_once("://").map_or_else(|| place.into(), |(scheme, _)| format!("{scheme}://{place}"))
}
