use std::fs;

use super::*;

fn load(user: &str, project: &str, variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    let project_file = folder.path().join(PROJECT_FILE);
    fs::write(folder.path().join("user.toml"), user).unwrap();
    fs::write(&project_file, project).unwrap();
    let variables = [variables, &[("KILN_CONFIG", "user.toml"), ("HOME", "/home/u")]].concat();
    let variable = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
    Config::from_sources(&variable, folder.path(), Some(&project_file))
}

#[test]
fn variables_win_over_the_project_which_wins_over_the_user() {
    let user = "\u{feff}jobs = 1\r\nstrict = true\r\ncache_size = \"2MiB\"\r\n";
    let config = load(user, "jobs = 2\nstrict = false", &[("KILN_JOBS", "3"), ("KILN_SERVER", "")]).unwrap();
    assert_eq!((config.jobs.get(), config.strict, config.cache_size), (3, false, Size(2 << 20)));
    assert_eq!((&config.server, config.dir.to_str()), (&None, Some("/home/u/.cache/kiln")));
    assert_eq!(config.origin("jobs"), Some(&Origin::Variable("KILN_JOBS")));
    assert!(matches!(config.origin("strict"), Some(Origin::ProjectFile(_))));
    assert!(matches!(config.origin("cache_size"), Some(Origin::UserFile(_))));
}

#[test]
fn mistakes_are_named() {
    let problem = |user, project, variables| load(user, project, variables).unwrap_err().to_string();
    assert!(problem("job = 1", "", &[]).ends_with("user.toml: unknown key `job`"));
    assert!(problem("", "dir = '/x'", &[]).contains("kiln.toml: a project can't set `dir`"));
    assert!(problem("", "[[budget]]\nkernel = 'a'\nspills = 0", &[]).contains("unknown field `spills`"));
    assert!(problem("", "", &[("KILN_JOBS", "0")]).starts_with("KILN_JOBS: `jobs` must be a number above 0"));
    let unquoted = problem("\ntoken = hunter2", "", &[]);
    assert!(unquoted.contains("line 2") && !unquoted.contains("hunter2"), "{unquoted}");
}

#[test]
fn a_project_cannot_redirect_the_token() {
    let token = |user, variables| load(user, "server = 'https://b'", variables).unwrap().token;
    assert_eq!(token("server = 'https://a'\ntoken = 't'", &[]), None);
    assert_eq!(token("", &[("KILN_TOKEN", "t")]), None);
    assert_eq!(token("server = 'https://b'\ntoken = 't'", &[]), Some(Secret::new("t")));
    assert_eq!(token("token = 't'", &[("KILN_SERVER", "https://a")]), Some(Secret::new("t")));
}

#[test]
fn secrets_are_not_shown() {
    let config = load("token = 'hunter2'", "", &[]).unwrap();
    assert!(!format!("{:?} {config:?}", config.settings()).contains("hunter2"));
}

#[test]
fn budget_patterns_match_whole_names() {
    let covers = |kernel: &str, name| crate::KernelPattern(kernel.into()).covers(name);
    assert!(covers("*", "") && covers("gemm", "gemm") && covers("g*m*<*>", "gemm<float>"));
    assert!(!covers("gemm", "gemm2") && !covers("ab*ba", "aba") && !covers("*x*y", "yx"));
}

#[test]
fn sections_and_tables_mean_what_their_variables_do() {
    let file = load("[reapi]\nurl = 'grpc://e'\n[reapi.headers]\nx-key = 'a=b'\ny = 'c'", "", &[]).unwrap();
    let variables = load("", "", &[("KILN_REAPI", "grpc://e"), ("KILN_REAPI_HEADERS", "x-key=a=b,y=c")]);
    assert_eq!((file.reapi_headers.0["x-key"].as_str(), file.method), ("a=b", Some(Method::Programs)));
    assert_eq!(file.daemon_digest(), variables.unwrap().daemon_digest());
    assert_ne!(file.daemon_digest(), load("", "", &[]).unwrap().daemon_digest());
    assert!(load("[remote]\nuri = 'x'", "", &[]).unwrap_err().to_string().contains("`remote.uri`"));
}

#[test]
fn a_command_is_read_as_it_is_typed_or_pasted() {
    for text in [r#"'srun -J "a b"'"#, "'srun\u{a0}-J \"a b\"'", "['srun', '-J', 'a b']"] {
        assert_eq!(
            load(&format!("burst = {text}"), "", &[]).unwrap().burst.unwrap().0,
            ["srun", "-J", "a b"]
        );
    }
    assert!(load("", "burst = 'srun'", &[]).unwrap_err().to_string().contains("a project can't set `burst`"));
}
