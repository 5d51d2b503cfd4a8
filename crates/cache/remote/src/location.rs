//! Where the remote store is, read from its URL.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use url::Url;

use crate::folder::Folder;
use crate::line::Line;
use crate::objects::Objects;
use crate::s3::{Bucket, BucketAddress, CredentialSource};
use crate::transport::Transport;
use crate::web::{Login, WebAddress, WebStore};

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
    #[error("`credentials` in the remote cache's URL must be `instance` or `none`")]
    Credentials,
    #[error("the remote cache's URL names no {0}")]
    Missing(&'static str),
}

pub enum Location {
    Folder(PathBuf),
    S3(BucketAddress),
    Web(WebAddress),
}

impl Location {
    pub fn parse(settings: &RemoteSettings) -> Result<Self, SettingsError> {
        if Path::new(&settings.url).is_absolute() {
            return Ok(Self::Folder(settings.url.clone().into()));
        }
        let url = Url::parse(&settings.url)?;
        match url.scheme() {
            "file" => url.to_file_path().map(Self::Folder).map_err(|()| SettingsError::Missing("local path")),
            "s3" => s3(&url).map(Self::S3),
            "http" | "https" | "dav" | "davs" => web(&url, settings).map(Self::Web),
            other => Err(SettingsError::Scheme(other.into())),
        }
    }

    /// Reads certificates and AWS's files, and does not touch the store.
    pub async fn open(&self, line: Arc<Line>) -> io::Result<Box<dyn Objects>> {
        Ok(match self {
            Self::Folder(root) => Box::new(Folder::new(root, line)),
            Self::S3(address) => Box::new(Bucket::open(address, Transport::new(line).await?).await?),
            Self::Web(address) => Box::new(WebStore::new(address.clone(), Transport::new(line).await?)),
        })
    }
}

fn s3(url: &Url) -> Result<BucketAddress, SettingsError> {
    let mut address = BucketAddress {
        bucket: url.host_str().ok_or(SettingsError::Missing("bucket"))?.into(),
        prefix: decode(url.path()),
        ..Default::default()
    };
    for (name, value) in url.query_pairs() {
        let text = (!value.is_empty()).then(|| value.to_string());
        match (&*name, &*value) {
            ("endpoint", _) => address.endpoint = text,
            ("region", _) => address.region = text,
            ("profile", _) => address.profile = text,
            ("credentials", "instance") => address.credentials = CredentialSource::Instance,
            ("credentials", "none") => address.credentials = CredentialSource::Unsigned,
            ("style", "virtual-host") => address.virtual_host = true,
            ("style", _) => return Err(SettingsError::Option(format!("{name}={value}"))),
            ("credentials", _) => return Err(SettingsError::Credentials),
            _ => return Err(unknown(&name, &value)),
        }
    }
    Ok(address)
}

/// An option with no value may be a token.
fn unknown(name: &str, value: &str) -> SettingsError {
    SettingsError::Option(if value.is_empty() { "(hidden)" } else { name }.into())
}

fn web(url: &Url, settings: &RemoteSettings) -> Result<WebAddress, SettingsError> {
    if let Some((name, value)) = url.query_pairs().next() {
        return Err(unknown(&name, &value));
    }
    url.host().ok_or(SettingsError::Missing("host"))?;
    let scheme = url.scheme().replace("dav", "http");
    let place = url[url::Position::BeforeHost..url::Position::AfterPath].trim_end_matches('/');
    let login = match (&settings.token, url.username()) {
        (Some(token), _) if !token.is_empty() => Login::Token(token.clone()),
        (_, "") => Login::Anonymous,
        (_, user) => Login::Password { user: decode(user), password: url.password().map(decode) },
    };
    Ok(WebAddress { root: Url::parse(&format!("{scheme}://{place}/"))?, login })
}

fn decode(text: &str) -> String {
    opendal::raw::percent_decode_path(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Location, SettingsError> {
        Location::parse(&RemoteSettings::new(url))
    }

    #[test]
    fn instance_metadata_is_used_only_on_request() {
        let asks = |url| matches!(parse(url), Ok(Location::S3(address)) if address.credentials == CredentialSource::Instance);
        assert!(!asks("s3://bucket/ci") && asks("s3://bucket/ci?credentials=instance"));
    }

    #[test]
    fn a_web_address_gives_root_and_login() {
        let Ok(Location::Web(WebAddress { root, login: Login::Password { user, password } })) =
            parse("davs://ci:p%40ss@cache.example:8443/gpu%20code")
        else {
            panic!("no web address with a password");
        };
        assert_eq!(root.as_str(), "https://cache.example:8443/gpu%20code/");
        assert_eq!((&*user, password.as_deref()), ("ci", Some("p@ss")));
    }

    #[test]
    fn a_mistake_is_named_and_a_password_is_not() {
        for (url, cause) in [
            ("cache", "absolute path"),
            ("ftp://me:secret@host", "`ftp:`"),
            ("s3://bucket?regoin=secret", "`regoin`"),
            ("s3://bucket?credentials=me:secret", "`instance` or `none`"),
            ("http://host/kiln?secret", "unknown option"),
            ("s3:///prefix", "no bucket"),
        ] {
            let message = parse(url).err().unwrap().to_string();
            assert!(message.contains(cause) && !message.contains("secret"), "{message}");
        }
    }
}
