//! A small project, and ways to read kiln's reports of it.

use kiln_harness::{Compiler, Line, Report, Sandbox, sandbox, stdout};
use serde_json::Value;

pub struct Project {
    pub sandbox: Sandbox,
    pub compiler: Compiler,
    objects: Vec<String>,
}

impl Project {
    /// `files` are names and texts.
    pub fn new(compiler: Compiler, files: &[(&str, &str)]) -> Self {
        let object = |name: &str| format!("{}.o", name.split_once('.').unwrap().0);
        let objects = files.iter().map(|(name, _)| object(name)).collect();
        let mut project = Self { sandbox: sandbox!(), compiler, objects };
        project.sandbox.set_env("COLUMNS", "500");
        files.iter().for_each(|(name, text)| project.save(name, text));
        project
    }

    pub fn hip(source: &str) -> Self {
        Self::new(Compiler::hip(19), &[("a.hip", source)])
    }

    /// As an editor does: the file gets another inode. Then compiles it.
    pub fn save(&self, name: &str, text: &str) {
        std::fs::rename(self.sandbox.write("draft", text), self.sandbox.path(name)).unwrap();
        self.compile_with(name, &[]);
    }

    pub fn compile_with(&self, name: &str, flags: &[&str]) {
        self.sandbox.compile(&self.compiler.clone().compile_flags(flags), &[name]);
    }

    pub fn link_line(&self) -> Line {
        self.compiler.link(&self.objects, "app")
    }

    #[track_caller]
    pub fn link(&self) -> Report {
        self.sandbox.link(&self.link_line()).assert_route("split").clone()
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> String {
        stdout(&self.sandbox.run(&self.sandbox.kiln().args(words.split(' '))))
    }

    pub fn stats(&self) -> Value {
        self.says("stats --json").parse().unwrap()
    }

    pub fn verify_line(&self, options: &[&str]) -> Line {
        self.link_line().after(self.sandbox.kiln().arg("verify").args(options))
    }

    /// Links, and returns why each group of units was lowered. There must be one.
    #[track_caller]
    pub fn causes(&self) -> Vec<String> {
        assert!(self.link().lowered > 0);
        let explanation = self.says("explain --all");
        let cause = |line: &str| Some(line.strip_prefix("  Lowered (")?.strip_suffix("):")?.to_owned());
        explanation.lines().filter_map(cause).collect()
    }
}

#[track_caller]
pub fn assert_says(report: &str, parts: &[&str]) {
    let missing: Vec<_> = parts.iter().filter(|part| !report.contains(**part)).collect();
    assert!(missing.is_empty(), "{missing:?} is not in:\n{report}");
}
