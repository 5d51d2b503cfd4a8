//! Lays the user's file, the project's file and the variables over the defaults.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kiln_job::Method;

use crate::file::File;
use crate::{Config, ConfigError, DEFINITIONS, Origin};

/// Looked for in the working folder, then in each folder above it.
pub const PROJECT_FILE: &str = "kiln.toml";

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
