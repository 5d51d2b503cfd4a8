//! Lays the user's file, the project's file and the variables over the defaults.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use kiln_job::Method;

use crate::file::File;
use crate::trust::stranger_behind;
use crate::value::switch;
use crate::{Config, ConfigError, DEFINITIONS, Origin};

/// Looked for in the working folder, then in each folder above it.
pub const PROJECT_FILE: &str = "kiln.toml";

type Variables<'a> = &'a dyn Fn(&str) -> Option<OsString>;

impl Config {
    /// The settings of this process, in its working folder.
    pub fn load() -> Result<Self, ConfigError> {
        let folder = env::current_dir().unwrap_or_default();
        Self::from_sources(&|name| env::var_os(name), &folder, project_file(&folder).as_deref())
    }

    /// What is left to know of `strict` when [`load`](Self::load) has failed.
    pub fn asks_for_strict() -> bool {
        let (variables, folder) = (|name: &str| env::var_os(name), env::current_dir().unwrap_or_default());
        // Each line is read alone, since the mistake may be on any other.
        let in_file = |path: PathBuf| {
            let text = fs::read_to_string(path).ok()?;
            let strict = text.lines().find_map(|line| line.parse::<toml::Table>().ok()?.remove("strict"))?;
            switch(strict.to_string().trim_matches(['"', '\'']))
        };
        let in_variable = env::var("KILN_STRICT").ok().and_then(|text| switch(text.trim()));
        let mut files = [project_file(&folder), user_file(&variables, &folder)].into_iter().flatten();
        in_variable.or_else(|| files.find_map(in_file)).unwrap_or_default()
    }

    /// The settings of a daemon or a worker, which serves many projects and obeys none.
    pub fn load_for_service() -> Result<Self, ConfigError> {
        Self::from_sources(&|name| env::var_os(name), &env::current_dir().unwrap_or_default(), None)
    }

    /// Relative paths in variables start at `folder`; those in a file start at the file.
    pub fn from_sources(
        variables: Variables,
        folder: &Path,
        project_file: Option<&Path>,
    ) -> Result<Self, ConfigError> {
        let variable = |name: &str| variables(name).filter(|value| !value.is_empty());
        let mut config = Self::defaults();
        config.dir = xdg(variables, folder, "XDG_CACHE_HOME", ".cache").unwrap_or_default();
        if let Some(path) = user_file(variables, folder) {
            config.apply(File::read(&path, Origin::UserFile)?)?;
        }
        let users = config.clone();
        if let Some(path) = project_file {
            config.apply(File::read(path, Origin::ProjectFile)?)?;
        }
        for (index, definition) in DEFINITIONS.iter().enumerate() {
            if let Some(text) = variable(definition.variable) {
                config.set(index, &text, folder, Origin::Variable(definition.variable))?;
            }
        }

        if let Some(Origin::ProjectFile(file)) = config.origin("server").cloned()
            && config.server != users.server
        {
            let sudo_user = variable("SUDO_UID").and_then(|user| user.to_str()?.parse().ok());
            match stranger_behind(&file, &config.trusted_folders, sudo_user) {
                Some(stranger) => config.ignore_server(&file, stranger, users),
                None => config.token = None,
            }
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

    fn ignore_server(&mut self, file: &Path, stranger: u32, users: Self) {
        self.server = users.server;
        let rows = DEFINITIONS.iter().zip(&mut self.origins).zip(users.origins);
        rows.filter(|((row, _), _)| row.key == "server").for_each(|((_, origin), users)| *origin = users);
        let folder = toml::Value::from(file.parent().unwrap_or(file).to_string_lossy().as_ref());
        self.warning = Some(format!(
            "`server` in {} is ignored, since user {stranger} owns that file; to trust it, put \
             `trusted_folders = [{folder}]` in your own settings file, or set KILN_TRUSTED_FOLDERS",
            file.display()
        ));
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

fn project_file(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().map(|folder| folder.join(PROJECT_FILE)).find(|path| path.is_file())
}

fn user_file(variables: Variables, folder: &Path) -> Option<PathBuf> {
    let usual = || {
        Some(xdg(variables, folder, "XDG_CONFIG_HOME", ".config")?.join("config.toml"))
            .filter(|file| file.exists())
    };
    variables("KILN_CONFIG").filter(|path| !path.is_empty()).map(|path| folder.join(path)).or_else(usual)
}

/// kiln's folder within the one that the variable `name` gives.
fn xdg(variables: Variables, folder: &Path, name: &str, in_home: &str) -> Option<PathBuf> {
    let path = |name| variables(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let in_home = || Some(folder.join(path("HOME").or_else(env::home_dir)?).join(in_home));
    Some(path(name).filter(|path| path.is_absolute()).or_else(in_home)?.join("kiln"))
}
