//! Every setting, defined once. A variable wins over the project's file, which wins over the
//! user's file.
//!
//! A project's file arrives with a checkout, so it is trusted less than the user: it can't name a
//! path, a credential or anything that the daemon shares between projects, and a server that it
//! names gets the user's token only if the user names the same one.

mod budget;
mod file;
mod value;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, thread};

use kiln_digest::{Digest, KeyBuilder};
use kiln_job::Method;

pub use crate::budget::Budget;
use crate::file::File;
use crate::value::Value;
pub use crate::value::{Pairs, Secret, Size};

/// Looked for in the working folder, then in each folder above it.
pub const PROJECT_FILE: &str = "kiln.toml";

const TEN_MINUTES: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct ConfigError {
    pub origin: Origin,
    pub problem: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Default,
    UserFile(PathBuf),
    ProjectFile(PathBuf),
    Variable(&'static str),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.pad("default"),
            Self::UserFile(path) | Self::ProjectFile(path) => f.pad(&path.to_string_lossy()),
            Self::Variable(name) => f.pad(name),
        }
    }
}

#[derive(Debug)]
pub struct Definition {
    /// Its name in a file.
    pub key: &'static str,
    pub variable: &'static str,
    /// Whether a project's file may set it.
    pub in_project: bool,
    pub help: &'static str,
}

/// One setting as it stands, for showing. Secrets are masked, and an unset value is empty.
#[derive(Clone, Debug)]
pub struct Setting {
    pub definition: &'static Definition,
    pub value: String,
    pub origin: Origin,
}

macro_rules! settings {
    ($(
        #[doc = $help:literal]
        $scope:ident $key:ident $(as $name:literal)?: $type:ty = $default:expr, $variable:literal;
    )*) => {
        #[derive(Clone, Debug)]
        pub struct Config {
            $(#[doc = $help] pub $key: $type,)*
            /// The user's budgets, then the project's.
            pub budgets: Vec<(Budget, Origin)>,
            origins: Vec<Origin>,
        }

        pub static DEFINITIONS: &[Definition] = &[$(Definition {
            key: [$($name,)? stringify!($key)][0],
            variable: $variable,
            in_project: settings!(@in_project $scope),
            help: $help.trim_ascii(),
        },)*];

        impl Config {
            fn defaults() -> Self {
                let origins = vec![Origin::Default; DEFINITIONS.len()];
                Self { $($key: $default,)* budgets: Vec::new(), origins }
            }

            fn fields(&mut self) -> Vec<&mut dyn Value> {
                vec![$(&mut self.$key,)*]
            }
        }
    };
    (@in_project project) => { true };
    (@in_project user) => { false };
}

settings! {
    /// The folder for the cache, the socket and the logs
    user dir: PathBuf = PathBuf::new(), "KILN_DIR";
    /// How many jobs run at once on this machine
    project jobs: NonZeroUsize = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN), "KILN_JOBS";
    /// Fail where kiln would fall back to the original command
    project strict: bool = false, "KILN_STRICT";
    /// Give the stock link's bytes (route whole)
    project exact: bool = false, "KILN_EXACT";
    /// Lower large functions as units of their own
    project function_units: bool = true, "KILN_FUNCTION_UNITS";
    /// How units are lowered: library or programs (default: library, where the toolchain has one)
    project method: Option<Method> = None, "KILN_METHOD";
    /// The bin folder of the LLVM to use where the command names none
    user llvm: Option<PathBuf> = None, "KILN_LLVM";
    /// Write the link's report to this file, as JSON
    user report: Option<PathBuf> = None, "KILN_REPORT";
    /// Write the link's timeline to this file, for Perfetto
    user trace: Option<PathBuf> = None, "KILN_TRACE";
    /// Pack a unit that fails, with its command, into this file
    user repro: Option<PathBuf> = None, "KILN_REPRO";
    /// The farm to link on: https://HOST:PORT, or http://HOST:PORT without TLS
    project server: Option<String> = None, "KILN_SERVER";
    /// The token for the farm
    user token: Option<Secret> = None, "KILN_TOKEN";
    /// The certificates (PEM) to trust for the farm, in place of the system's
    user ca: Option<PathBuf> = None, "KILN_CA";
    /// The size that the daemon keeps its cache within
    user cache_size: Size = Size(10 << 30), "KILN_CACHE_SIZE";
    /// The memory that this machine's jobs may take together (default: three quarters of it)
    user memory: Option<Size> = None, "KILN_MEMORY";
    /// How long a daemon that started by itself waits for work before it exits
    user idle_time: Duration = TEN_MINUTES, "KILN_IDLE_TIME";
    /// A second cache behind the local one: an s3://, http(s):// or dav(s):// address, or a folder
    user remote_url as "remote.url": Option<String> = None, "KILN_REMOTE";
    /// Never write to the remote cache
    user remote_read_only as "remote.read_only": bool = false, "KILN_REMOTE_READ_ONLY";
    /// The bearer token for an HTTP or WebDAV remote cache
    user remote_token as "remote.token": Option<Secret> = None, "KILN_REMOTE_TOKEN";
    /// How long the remote cache may take to answer before it counts as a miss
    user remote_timeout as "remote.timeout": Duration = Duration::from_secs(3), "KILN_REMOTE_TIMEOUT";
    /// A Remote Execution engine to run the jobs: grpc://HOST:PORT or grpcs://HOST:PORT
    user reapi_url as "reapi.url": Option<String> = None, "KILN_REAPI";
    /// The engine's instance name
    user reapi_instance as "reapi.instance": String = String::new(), "KILN_REAPI_INSTANCE";
    /// Headers for each call to the engine: a table, or NAME=VALUE separated by commas
    user reapi_headers as "reapi.headers": Pairs = Pairs::default(), "KILN_REAPI_HEADERS";
    /// Platform properties of each action: a table, or NAME=VALUE separated by commas
    user reapi_platform as "reapi.platform": Pairs = Pairs::default(), "KILN_REAPI_PLATFORM";
    /// The certificates (PEM) to trust for the engine, in place of the system's
    user reapi_ca as "reapi.ca_certificate": Option<PathBuf> = None, "KILN_REAPI_CA_CERTIFICATE";
    /// A certificate and its key (PEM) to show to the engine
    user reapi_identity as "reapi.client_certificate": Option<PathBuf> = None, "KILN_REAPI_CLIENT_CERTIFICATE";
    /// How many jobs are with the engine at once
    user reapi_jobs as "reapi.jobs": NonZeroUsize = NonZeroUsize::MIN.saturating_add(127), "KILN_REAPI_JOBS";
    /// How long an action may wait for one of the engine's workers
    user reapi_queue_timeout as "reapi.queue_timeout": Duration = TEN_MINUTES, "KILN_REAPI_QUEUE_TIMEOUT";
}

impl Config {
    /// The settings of this process, in its working folder.
    pub fn load() -> Result<Self, ConfigError> {
        let folder = env::current_dir().unwrap_or_default();
        let project = folder.ancestors().map(|folder| folder.join(PROJECT_FILE)).find(|path| path.is_file());
        Self::from_sources(&|name| env::var_os(name), &folder, project.as_deref())
    }

    /// The settings of a daemon or a worker, which serves many projects and obeys none.
    pub fn load_for_service() -> Result<Self, ConfigError> {
        Self::from_sources(&|name| env::var_os(name), &env::current_dir().unwrap_or_default(), None)
    }

    /// Relative paths in variables start at `folder`; those in a file start at the file.
    pub fn from_sources(
        variables: &dyn Fn(&str) -> Option<OsString>,
        folder: &Path,
        project_file: Option<&Path>,
    ) -> Result<Self, ConfigError> {
        let variable = |name: &str| variables(name).filter(|value| !value.is_empty());
        let xdg = |name: &str, in_home: &str| {
            let named = variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
            let home = || variable("HOME").map(PathBuf::from).or_else(env::home_dir);
            Some(named.or_else(|| Some(folder.join(home()?).join(in_home)))?.join("kiln"))
        };

        let mut config = Self::defaults();
        config.dir = xdg("XDG_CACHE_HOME", ".cache").unwrap_or_default();
        let usual_file =
            || Some(xdg("XDG_CONFIG_HOME", ".config")?.join("config.toml")).filter(|f| f.exists());
        if let Some(path) = variable("KILN_CONFIG").map(|path| folder.join(path)).or_else(usual_file) {
            config.apply(File::read(&path, Origin::UserFile)?)?;
        }
        let users_server = config.server.clone();
        if let Some(path) = project_file {
            config.apply(File::read(path, Origin::ProjectFile)?)?;
        }
        for (index, definition) in DEFINITIONS.iter().enumerate() {
            if let Some(text) = variable(definition.variable) {
                config.set(index, &text, folder, Origin::Variable(definition.variable))?;
            }
        }

        if matches!(config.origin("server"), Some(Origin::ProjectFile(_))) && config.server != users_server {
            config.token = None;
        }
        if config.reapi_url.is_some() {
            config.method.get_or_insert(Method::Programs);
        }
        if config.dir.as_os_str().is_empty() {
            let problem = "there is no home folder, so this must be set".into();
            return Err(ConfigError { origin: Origin::Variable("KILN_DIR"), problem });
        }
        Ok(config)
    }

    pub fn settings(&self) -> Vec<Setting> {
        let values: Vec<_> = self.clone().fields().iter().map(|field| field.show()).collect();
        (DEFINITIONS.iter().zip(values).zip(&self.origins))
            .map(|((definition, value), origin)| Setting { definition, value, origin: origin.clone() })
            .collect()
    }

    pub fn origin(&self, key: &str) -> Option<&Origin> {
        DEFINITIONS.iter().position(|definition| definition.key == key).map(|index| &self.origins[index])
    }

    /// Covers the settings that a daemon reads only as it starts.
    pub fn daemon_digest(&self) -> Digest {
        let mut key = KeyBuilder::new(concat!("settings of kilnd ", env!("CARGO_PKG_VERSION")));
        for Setting { definition: Definition { key: name, .. }, value, .. } in self.settings() {
            if name.contains('.') || ["cache_size", "memory"].contains(name) {
                key.text(&value);
            }
        }
        key.text(self.remote_token.as_ref().map_or("", Secret::expose));
        key.texts(&[&self.reapi_headers, &self.reapi_platform].map(|pairs| format!("{:?}", pairs.0))).finish()
    }

    /// Holds the local daemon's socket and locks. Only its owner may enter it.
    pub fn run_folder(&self) -> PathBuf {
        self.dir.join("run")
    }

    /// Where a daemon that started by itself writes its log.
    pub fn log_file(&self) -> PathBuf {
        self.dir.join("kilnd.log")
    }

    fn apply(&mut self, file: File) -> Result<(), ConfigError> {
        for (index, text) in file.values {
            self.set(index, &text.into(), &file.folder, file.origin.clone())?;
        }
        self.budgets.extend(file.budgets.into_iter().map(|budget| (budget, file.origin.clone())));
        Ok(())
    }

    fn set(&mut self, index: usize, text: &OsString, base: &Path, origin: Origin) -> Result<(), ConfigError> {
        if let Err(expected) = self.fields()[index].set(text, base) {
            let problem = format!("`{}` must be {expected}", DEFINITIONS[index].key);
            return Err(ConfigError { origin, problem });
        }
        self.origins[index] = origin;
        Ok(())
    }
}

#[cfg(test)]
mod tests;
