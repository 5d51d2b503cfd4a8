//! Where the remote store is, and how its URL becomes an OpenDAL operator.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use opendal::services::{Fs, Http, S3, Webdav};
use opendal::{Builder, Operator};
use url::Url;

#[derive(Clone)]
pub struct RemoteSettings {
    /// `s3://BUCKET/PREFIX`, `http(s)://HOST/PATH`, `dav(s)://HOST/PATH`, or a folder's absolute path.
    pub url: String,
    pub read_only: bool,
    /// How long links wait for a store that gives them nothing.
    pub timeout: Duration,
    /// A bearer token, for HTTP and WebDAV.
    pub token: Option<String>,
}

impl RemoteSettings {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);

    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), read_only: false, timeout: Self::DEFAULT_TIMEOUT, token: None }
    }
}

/// No variant repeats the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("the remote cache is neither an absolute path nor a URL: {0}")]
    Url(#[from] url::ParseError),
    #[error("the remote cache's URL starts with `{0}:`; use s3, http, https, dav, davs or file")]
    Scheme(String),
    #[error("the remote cache's URL has an unknown option `{0}`")]
    Option(String),
    #[error("the remote cache's URL names no {0}")]
    Missing(&'static str),
}

type OperatorOptions = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    S3(OperatorOptions),
    /// GET alone, as any web server offers.
    Http(OperatorOptions),
    /// GET and PUT, and MKCOL where the server turns out to need it.
    Webdav(OperatorOptions),
}

impl Location {
    pub fn parse(settings: &RemoteSettings) -> Result<Self, SettingsError> {
        if Path::new(&settings.url).is_absolute() {
            return Ok(Self::Folder(settings.url.clone().into()));
        }
        let url = Url::parse(&settings.url)?;
        match url.scheme() {
            "file" => url.to_file_path().map(Self::Folder).map_err(|()| SettingsError::Missing("local path")),
            "s3" => s3(&url),
            "http" | "https" | "dav" | "davs" => web(&url, settings),
            other => Err(SettingsError::Scheme(other.into())),
        }
    }

    /// May block: a shared folder can hang.
    pub fn open(self, read_only: bool) -> opendal::Result<Operator> {
        match self {
            Self::Folder(root) => {
                let text = |path: PathBuf| path.to_string_lossy().into_owned();
                let staging = (!read_only).then(|| ("atomic_write_dir".into(), text(root.join("staging"))));
                Operator::from_iter::<Fs>(staging.into_iter().chain([("root".into(), text(root))]))
            }
            Self::S3(options) => over_http::<S3>(options),
            Self::Http(options) => over_http::<Http>(options),
            Self::Webdav(options) => over_http::<Webdav>(options),
        }
    }
}

fn over_http<Service: Builder>(options: OperatorOptions) -> opendal::Result<Operator> {
    // It fails only when the process already has a provider, which serves as well.
    #[allow(deprecated, reason = "gRPC's TLS uses ring too, and the other provider needs CMake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    opendal_http_transport_reqwest::install_default();
    Operator::from_iter::<Service>(options)
}

fn s3(url: &Url) -> Result<Location, SettingsError> {
    let mut options = OperatorOptions::from([
        ("bucket".into(), url.host_str().ok_or(SettingsError::Missing("bucket"))?.into()),
        ("root".into(), decode(url.path())),
        // Off a cloud machine, asking the metadata address hangs or reaches a stranger.
        ("disable_ec2_metadata".into(), "true".into()),
    ]);
    if ["AWS_REGION", "AWS_DEFAULT_REGION"].iter().all(|name| std::env::var_os(name).is_none()) {
        options.insert("region".into(), "us-east-1".into());
    }
    for (name, value) in url.query_pairs() {
        let (name, value) = match (&*name, &*value) {
            (name @ ("endpoint" | "region" | "profile"), value) => (name, value),
            ("credentials", "instance") => ("disable_ec2_metadata", "false"),
            ("credentials", "none") => ("skip_signature", "true"),
            ("style", "virtual-host") => ("enable_virtual_host_style", "true"),
            ("credentials" | "style", _) => return Err(SettingsError::Option(format!("{name}={value}"))),
            _ => return Err(SettingsError::Option(name.into())),
        };
        options.insert(name.into(), value.into());
    }
    Ok(Location::S3(options))
}

fn web(url: &Url, settings: &RemoteSettings) -> Result<Location, SettingsError> {
    if let Some((name, _)) = url.query_pairs().next() {
        return Err(SettingsError::Option(name.into()));
    }
    url.host().ok_or(SettingsError::Missing("host"))?;
    let scheme = url.scheme().replace("dav", "http");
    let authority = &url[url::Position::BeforeHost..url::Position::AfterPort];
    let mut options = OperatorOptions::from([
        ("endpoint".into(), format!("{scheme}://{authority}")),
        ("root".into(), decode(url.path())),
    ]);
    if !url.username().is_empty() {
        options.insert("username".into(), decode(url.username()));
    }
    options.extend(url.password().map(|password| ("password".into(), decode(password))));
    options.extend(settings.token.clone().map(|token| ("token".into(), token)));
    if settings.read_only {
        return Ok(Location::Http(options));
    }
    options.insert("disable_create_dir".into(), "true".into());
    Ok(Location::Webdav(options))
}

fn decode(text: &str) -> String {
    opendal::raw::percent_decode_path(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(url: &str) -> OperatorOptions {
        match Location::parse(&RemoteSettings::new(url)).unwrap() {
            Location::S3(options) | Location::Http(options) | Location::Webdav(options) => options,
            Location::Folder(_) => panic!("{url} is a folder"),
        }
    }

    #[test]
    fn instance_metadata_is_used_only_on_request() {
        assert_eq!(options("s3://bucket/ci")["disable_ec2_metadata"], "true");
        assert_eq!(options("s3://bucket/ci?credentials=instance")["disable_ec2_metadata"], "false");
    }

    #[test]
    fn a_web_address_gives_endpoint_root_and_login() {
        let options = options("davs://ci:p%40ss@cache.example:8443/gpu%20code");
        let values = ["endpoint", "root", "username", "password"].map(|name| &*options[name]);
        assert_eq!(values, ["https://cache.example:8443", "/gpu code", "ci", "p@ss"]);
    }

    #[test]
    fn a_mistake_is_named_and_a_password_is_not() {
        for (url, cause) in [
            ("cache", "absolute path"),
            ("ftp://me:secret@host", "`ftp:`"),
            ("s3://bucket?regoin=secret", "`regoin`"),
            ("s3:///prefix", "no bucket"),
        ] {
            let message = Location::parse(&RemoteSettings::new(url)).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("secret"), "{message}");
        }
    }
}
