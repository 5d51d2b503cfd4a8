//! Kernels have the names of the source, and those fit the screen.

use std::collections::BTreeSet;

use kiln_harness::{Compiler, stdout};
use serde_json::Value;

use crate::fixture::{Project, assert_says};

const TEMPLATES: &str = "
    namespace library::implementation {
        template <class A, class B> struct ExecutionPolicyWithTraits {};
        template <class T> using Twice = ExecutionPolicyWithTraits<T, T>;
        template <class Policy, class Functor> __global__ void launch(Policy, int* p) { *p = Functor::value; }
    }
    using namespace library::implementation;
    template <class T, int N> struct Sweep { enum { value = N + sizeof(T) * 8 }; };
    using Policy = Twice<Twice<Twice<Twice<int>>>>;
    void* kernels[] = {(void*)launch<Policy, Sweep<float, 1>>, (void*)launch<Policy, Sweep<float, 2>>,
                       (void*)launch<Policy, Sweep<double, 2>>};
    static __global__ void größe(float* p) { *p = 4; }
    int main() { return (long)größe == 0; }";

#[test]
fn template_kernels_fit_and_are_told_apart() {
    let project = Project::hip(TEMPLATES);
    let kiln = |words: &[&str]| project.sandbox.kiln().args(words);
    project.link();
    let reports = [kiln(&["explain"]), kiln(&["inspect", "app"]), project.verify_line(&["--all"])];
    for (line, (columns, widest)) in
        reports.iter().flat_map(|line| [(line, ("60", 60)), (line, ("500", 200))])
    {
        let report = stdout(&project.sandbox.run(&line.clone().env("COLUMNS", columns)));
        assert!(report.lines().all(|line| line.chars().count() <= widest), "{report}");
        assert!(
            report.contains("größe(float*)") && !report.contains("_Z") && !report.contains(".intern"),
            "{report}"
        );
        let names: BTreeSet<_> =
            report.lines().filter_map(|line| Some(line.split_once("launch<")?.1)).collect();
        assert_eq!(names.len(), 3, "{report}");
        for words in [&["float", "1"][..], &["float", "2"], &["double"]] {
            assert!(names.iter().any(|name| words.iter().all(|word| name.contains(word))), "{report}");
        }
    }

    let listing: Value = project.says("inspect --json app").parse().unwrap();
    let kernels = listing["targets"][0]["kernels"].as_array().unwrap();
    let whole =
        kernels.iter().map(|kernel| kernel["demangled"].as_str().unwrap()).max_by_key(|name| name.len());
    assert!(whole.unwrap().len() > 1000);
    for words in ["explain --full-names", "inspect --full-names app"] {
        assert_says(&project.says(words), whole.as_slice());
    }
}

const REGIONS: &str = "void step(int* p) {
    #pragma omp target map(p[:1])
    *p += 3;
    #pragma omp target map(p[:1])
    *p *= 5;
    } int main() {}";

#[test]
fn a_region_is_its_function_and_line_across_saves() {
    let project = Project::new(Compiler::openmp("gfx90a"), &[("a.cpp", REGIONS)]);
    project.link();
    assert_says(&project.says("explain"), &["step(int*), line 2", "step(int*), line 4"]);
    std::fs::copy(project.sandbox.path("app"), project.sandbox.path("old")).unwrap();

    project.save("a.cpp", &format!("\n\n{}", REGIONS.replace("*= 5", "/= 77")));
    assert_eq!(project.causes(), ["`step(int*), line 6` in a.o changed"]);
    let diff = project.says("inspect --diff old app");
    assert!(diff.starts_with("gfx90a: 2 kernels, 1 with identical instructions"), "{diff}");
    assert!(diff.contains("step(int*), line 6") && !diff.contains("line 4"), "{diff}");
}
