//! Every setting, defined once. A variable wins over the project's file, which wins over the
//! user's file.
//!
//! # Invariants
//!
//! - A project's file arrives with a checkout, so it is trusted less than the user: it can't name a
//!   path, a credential or anything that the daemon shares between projects, and a server that it names
//!   gets the user's token only if the user names the same one.
//! - Another user's project file names no server, unless the user trusts its folder.
//! - An unknown key or a bad value is an error that names its origin.
//! - Secrets are masked wherever settings are shown.

mod address;
mod budget;
mod file;
mod load;
mod origin;
mod pattern;
mod trust;
mod value;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use kiln_digest::{Digest, KeyBuilder};
use kiln_job::Method;

pub use crate::address::without_secrets;
pub use crate::budget::Budget;
pub use crate::load::PROJECT_FILE;
pub use crate::origin::{ConfigError, Origin};
pub use crate::pattern::{KernelPattern, KernelPatterns};
use crate::value::Value;
pub use crate::value::{Folders, Pairs, Secret, Size, Words};

const TEN_MINUTES: Duration = Duration::from_secs(600);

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
            /// For the user, about a setting that was ignored.
            pub warning: Option<String>,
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
                Self { $($key: $default,)* budgets: Vec::new(), warning: None, origins }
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
    /// The folder for the cache, the history and the log
    user dir: PathBuf = PathBuf::new(), "KILN_DIR";
    /// How many jobs run at once on this machine
    project jobs: NonZeroUsize = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN), "KILN_JOBS";
    /// Fail where kiln would fall back to the original command
    project strict: bool = false, "KILN_STRICT";
    /// Cut the compiles of device code too, and not only its links
    project compiles: bool = false, "KILN_COMPILES";
    /// Give the stock link's bytes (route whole)
    project exact: bool = false, "KILN_EXACT";
    /// Kernels that must have the stock link's code, so that a target which holds one goes whole
    project exact_kernels: KernelPatterns = KernelPatterns::default(), "KILN_EXACT_KERNELS";
    /// Compare each link with the stock link, and keep the stock output if there is a fault
    project verify: bool = false, "KILN_VERIFY";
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
    /// Folders in which another user's kiln.toml may name a server: a list, or paths separated by colons
    user trusted_folders: Folders = Folders::default(), "KILN_TRUSTED_FOLDERS";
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
    /// The command that gets a node for a worker, such as `srun -p build -c 32 -t 20`
    user burst: Option<Words> = None, "KILN_BURST";
    /// The most workers that the burst command starts at once
    user burst_workers: NonZeroUsize = NonZeroUsize::MIN.saturating_add(3), "KILN_BURST_WORKERS";
    /// How long the queued work must take on this machine before a worker is worth asking for
    user burst_after: Duration = Duration::from_secs(20), "KILN_BURST_AFTER";
    /// How long such a worker waits for work before it leaves
    user burst_idle_time: Duration = Duration::from_secs(60), "KILN_BURST_IDLE_TIME";
    /// This machine's name or address as those workers reach it, with a port if it must be one
    user burst_address: Option<String> = None, "KILN_BURST_ADDRESS";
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
    pub fn settings(&self) -> Vec<Setting> {
        let mut shown = self.clone();
        for address in [&mut shown.server, &mut shown.remote_url, &mut shown.reapi_url] {
            *address = address.as_deref().map(without_secrets);
        }
        (DEFINITIONS.iter().zip(shown.fields()).zip(&self.origins))
            .map(|((definition, field), origin)| Setting {
                definition,
                value: field.show(),
                origin: origin.clone(),
            })
            .collect()
    }

    pub fn origin(&self, key: &str) -> Option<&Origin> {
        DEFINITIONS.iter().position(|definition| definition.key == key).map(|index| &self.origins[index])
    }

    /// Covers the settings that a daemon reads only as it starts.
    pub fn daemon_digest(&self) -> Digest {
        let burst =
            (&self.burst, self.burst_workers, self.burst_after, self.burst_idle_time, &self.burst_address);
        let engine = (self.reapi_jobs, self.reapi_queue_timeout, &self.reapi_ca, &self.reapi_identity);
        let mut key = KeyBuilder::new(concat!("settings of kilnd ", env!("CARGO_PKG_VERSION")));
        key.digest(self.services_digest());
        key.text(&format!("{:?}", (self.memory, self.remote_timeout, burst, engine)));
        key.text(self.remote_token.as_ref().map_or("", Secret::expose));
        key.texts(&[&self.reapi_headers, &self.reapi_platform].map(|pairs| format!("{:?}", pairs.0))).finish()
    }

    /// Covers where results and jobs are sent.
    pub fn services_digest(&self) -> Digest {
        KeyBuilder::new("services")
            .text(&format!("{:?}", (&self.remote_url, &self.reapi_url, &self.reapi_instance)))
            .finish()
    }

    /// Where a daemon that started by itself writes its log.
    pub fn log_file(&self) -> PathBuf {
        self.dir.join("kilnd.log")
    }
}

#[cfg(test)]
mod tests;
