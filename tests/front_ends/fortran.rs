//! OpenMP offload from Fortran. conda-forge's flang has no runtime for a GPU, so a small one stands for it.

use std::env;
use std::ffi::OsStr;

use kiln_harness::{Line, Sandbox, compare, sandbox, stdout, tool};

use crate::fixture::*;

const PHYSICS: &str = "
module physics
  real(8) :: gain = 2
  !$omp declare target(gain)
contains
  real(8) function amplified(x)
    !$omp declare target
    real(8) :: x
    amplified = gain * x + 1
  end function
end module
";
const SOLVER: &str = "
module solver
  use physics
contains
  subroutine advance(n, x)
    integer :: n, i
    real(8) :: x(n)
    !$omp target teams distribute parallel do map(tofrom:x)
    do i = 1, n
      x(i) = amplified(x(i))
    end do
  end subroutine
end module
subroutine axpy(a, x, y)
  real(8) :: a, x(8), y(8)
  !$omp target map(to:x) map(tofrom:y)
  y(1) = y(1) + a * x(1)
  !$omp end target
  !$omp target map(tofrom:y)
  y(2) = 0
  !$omp end target
end subroutine
";
const RUNTIME: &str = "
int __kmpc_target_init(void *environment, void *launch) { return -1; }
void __kmpc_target_deinit(void) {}
int __kmpc_get_hardware_thread_id_in_block(void) { return __builtin_amdgcn_workitem_id_x(); }
int __kmpc_global_thread_num(void *place) { return __builtin_amdgcn_workitem_id_x(); }
int omp_get_num_threads(void) { return 64; }
void __kmpc_parallel_60(void *place, int thread, int condition, int threads, int bind,
                        void (*region)(int *, int *, void *), void *wrapper, void **arguments, long count, int strict) {
  region(&thread, &thread, arguments[0]);
}
void __kmpc_distribute_for_static_loop_4u(void *place, void (*body)(unsigned, void *), void *argument, unsigned count,
                                          unsigned threads, unsigned block, unsigned chunk, char once) {
  for (unsigned i = __builtin_amdgcn_workitem_id_x(); i < count; i += threads) body(i, argument);
}
__attribute__((weak)) const __attribute__((address_space(4))) int __oclc_ABI_version = 600;
";
const FLAGS: [&str; 5] = ["-O3", "-fopenmp", "--offload-arch=gfx90a", "-nogpulib", "-fPIC"];

fn compile(sandbox: &Sandbox, name: &str, text: &str) {
    sandbox.write(name, text);
    sandbox.run(&Line::new(tool("flang/bin/flang")).args(FLAGS).args(["-c", name]));
}

fn project() -> Sandbox {
    let mut sandbox = sandbox!();
    let path = env::var_os("PATH").unwrap();
    let folders = env::split_paths(&path).chain([sandbox.folder(), tool("flang/bin")]);
    sandbox.set_env("PATH", env::join_paths(folders).unwrap());
    compile(&sandbox, "physics.f90", PHYSICS);
    compile(&sandbox, "solver.f90", SOLVER);
    sandbox.write("runtime.c", RUNTIME);
    let flags = "--target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -O2 -flto -c runtime.c";
    sandbox.run(&Line::new(tool("flang/bin/clang")).args(flags.split(' ')));
    sandbox.run(&link("flang", "stock"));
    sandbox
}

fn link(compiler: impl AsRef<OsStr>, output: &str) -> Line {
    let inputs = ["-shared", "-nostdlib", "physics.o", "solver.o", "-Xoffload-linker", "runtime.o"];
    Line::new(compiler).args(FLAGS).args(inputs).args(["-o", output])
}

#[test]
fn flang_amdflang_and_an_mpi_wrapper_split_by_name_by_path_and_under_wrap() {
    let sandbox = project();
    let mpifort = script(&sandbox, "mpifort", r#"exec flang -I/opt/mpi/include "$@""#);
    let cold = sandbox.link(&link("flang", "app"));
    assert!(cold.assert_route("split").lowered >= 3);
    let by_path = [tool("flang/bin/flang"), tool("flang/bin/amdflang"), mpifort];
    for compiler in
        by_path.iter().map(AsRef::as_ref).chain(["flang-new", "amdflang", "mpifort"].map(OsStr::new))
    {
        sandbox.link(&link(compiler, "app")).assert_route("split").assert_lowered(0);
    }
    let wrapped = link("mpifort", "app").after(sandbox.kiln().arg("wrap"));
    sandbox.reported(&wrapped).assert_route("split").assert_lowered(0);
    // As a site's wrapper has it: no part of the toolchain is on `PATH`.
    script(&sandbox, "ftn", &format!(r#"exec {} "$@""#, by_path[1].display()));
    sandbox.link(&link("./ftn", "app").env("PATH", "/usr/bin")).assert_route("split").assert_lowered(0);
    let comparison = compare(&sandbox.path("stock"), &sandbox.path("app"));
    assert_eq!(comparison.kernels().filter(|kernel| kernel.identical_instructions).count(), 3);
}

#[test]
fn reports_have_the_names_of_the_source() {
    let sandbox = project();
    sandbox.link(&link("flang", "app")).assert_route("split");
    let listing = stdout(&sandbox.run(&sandbox.kiln().args(["inspect", "app"])));
    for kernel in ["solver::advance, line 8", "axpy, line 16", "axpy, line 19"] {
        assert_has(&listing, kernel);
    }
    compile(&sandbox, "physics.f90", &PHYSICS.replace("+ 1", "+ 5"));
    let report = sandbox.link(&link("flang", "app"));
    assert!(report.assert_route("split").reused >= 2, "{report:?}");
    let explanation = stdout(&sandbox.run(&sandbox.kiln().arg("explain")));
    assert_has(&explanation, "`physics::amplified` in physics.o changed");
    assert_has(&explanation, "solver::advance, line 8");

    let exact = link("flang", "app").env("KILN_EXACT_KERNELS", "solver::advance");
    assert_has(&sandbox.link(&exact).assert_route("whole").reason, "`exact_kernels` names");
}
