//! Addresses as they may be shown.

const HIDDEN: &str = "(hidden)";
/// Any other option may be a signature or a token.
const PLAIN_OPTIONS: [&str; 5] = ["endpoint", "region", "profile", "credentials", "style"];

/// `address` without its login. It need not be well formed, since a mistyped password is one too.
pub fn without_secrets(address: &str) -> String {
    if address.starts_with('/') {
        return address.into();
    }
    let (scheme, rest) = address.split_at(address.find("://").map_or(0, |at| at + "://".len()));
    let rest = rest.rsplit_once('@').map_or_else(|| rest.into(), |(_, place)| format!("{HIDDEN}@{place}"));
    let Some((place, options)) = rest.split_once('?') else { return format!("{scheme}{rest}") };
    let option = |option: &str| match option.split_once('=') {
        Some((name, _)) if PLAIN_OPTIONS.contains(&name) => option.to_owned(),
        Some((name, _)) => format!("{name}={HIDDEN}"),
        None => HIDDEN.to_owned(),
    };
    format!("{scheme}{place}?{}", options.split('&').map(option).collect::<Vec<_>>().join("&"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_and_unknown_options_are_hidden_and_the_rest_is_kept() {
        for (address, shown) in [
            ("https://ci:p@s/s?@host/kiln", "https://(hidden)@host/kiln"),
            ("token@host:7878", "(hidden)@host:7878"),
            ("s3://bucket/ci?region=eu&sig=abc", "s3://bucket/ci?region=eu&sig=(hidden)"),
            ("/shared/me@site", "/shared/me@site"),
        ] {
            assert_eq!(without_secrets(address), shown);
        }
    }
}
