//! The options of clang's driver whose whole effect is in the plan that it prints for `-###`.
//!
//! With any other, the driver may print, write or change something itself, so it has to run. That
//! costs a tenth of a second and nothing else. The source is `clang/Driver/Options.td`.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use crate::line::Word;

/// A final `*` stands for any ending.
const ALONE: &str = "
    -O* -W* -w -D* -U* -I* -L* -l* -B* -m* -std=* -stdlib=* -rtlib=* --rtlib=* -unwindlib=* --unwindlib=*
    -isystem* -pedantic* -pthread -pipe -s -r -shared -shared-* -static -static-* -pie -no-pie -rdynamic
    -nostd* -nodefaultlibs -nostartfiles -nogpu* --no-offloadlib -no-hip-rt -no-canonical-prefixes
    -Qunused-arguments --start-no-unused-arguments --end-no-unused-arguments -cuid=* --coverage -pg
    -g -g0 -g1 -g2 -g3 -ggdb* -gdwarf* -gline-tables-only -gsplit-dwarf -gz* -gno-* -R*
    --driver-mode=g++ --driver-mode=gcc --target=* --sysroot=* --gcc-* --ld-path=* -resource-dir=*
    --config=* --no-default-config --emit-static-lib --output=*
    --hip-link --hip-path=* --hip-version=* --hip-device-lib* --rocm-path=* --rocm-device-lib-path=*
    --hipstdpar* --cuda-path=* --cuda-gpu-arch=* --amdgpu-target=* --gpu-max-threads-per-block=*
    --offload-arch=* --no-offload-arch=* --offload-new-driver --no-offload-new-driver --offload-link
    --offload-compress --no-offload-compress --offload-compression-level=* --offload-jobs=*
    -fgpu-* -fcuda-* -foffload-* -fopenmp* -flto* -fuse-ld=* -frtlib-add-rpath -fno-*
    -fhip-new-launch-api -fhip-fp32-correctly-rounded-divide-sqrt -fhip-kernel-arg-name
    -fPIC -fpic -fPIE -fpie -fvisibility* -fexceptions -frtti -fcommon -fsigned-char -funsigned-char
    -ffast-math -ffinite-math-only -ffp-* -funsafe-math-optimizations -fmath-errno -fapprox-func
    -fassociative-math -freciprocal-math -fdenormal-fp-math=* -fwrapv -fstrict-* -fstack-* -fcf-protection*
    -fomit-frame-pointer -funroll-loops -fvectorize -fslp-vectorize -ftree-vectorize -finline-functions
    -ffunction-sections -fdata-sections -fasynchronous-unwind-tables -funwind-tables -fsized-deallocation
    -fcolor-diagnostics -fdiagnostics-color* -fdiagnostics-show-* -ferror-limit=* -fmessage-length=0
    -ftemplate-* -fconstexpr-* -fbracket-depth=* -fmacro-* -ffile-prefix-map=* -fdebug-prefix-map=*
    -fstandalone-debug -fsanitize* -fprofile-* -fcoverage-mapping -ftest-coverage -fpermissive";

/// Their value is the next word.
const BEFORE_A_VALUE: &str = "
    -o --output -D -U -I -L -l -B -u -z -e -T -rpath -isystem -iquote -idirafter -isysroot -include -target
    --sysroot --config -mllvm -mmlir -meabi -mthread-model -module-dependency-dir -multiply_defined
    -multiply_defined_unused -lazy_framework -lazy_library -Xlinker -Xclang -Xoffload-linker* -Xcuda-ptxas
    -Xarch_*";

/// With one of these set, the driver or its bundler keeps a log or changes its own command.
const VARIABLES: &str = "CC_PRINT* CC_LOG* CCC_* FORCE_CLANG* OFFLOAD_BUNDLER_VERBOSE";

fn is_in(list: &str, word: &OsString) -> bool {
    list.split_ascii_whitespace().any(|known| match known.strip_suffix('*') {
        Some(start) => word.starts_with(start),
        None => word == known,
    })
}

/// `words` have their response files read. One that is left may be a pipe, which can be read only once.
pub fn plan_shows_everything(words: &[OsString]) -> bool {
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let is_known = match word.after("@") {
            Some(file) => !Path::new(file).exists(),
            None if is_in(BEFORE_A_VALUE, word) => words.next().is_some_and(|value| !value.starts_with("@")),
            None => !word.starts_with("-") || is_in(ALONE, word),
        };
        if !is_known {
            return false;
        }
    }
    !env::vars_os().any(|(name, _)| is_in(VARIABLES, &name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_shown(line: &str) -> bool {
        plan_shows_everything(&line.split(' ').map(Into::into).collect::<Vec<_>>())
    }

    #[test]
    fn only_listed_options_leave_the_driver_out() {
        assert!(is_shown("-O3 -fgpu-rdc --hip-link -I  a.o -Wl,-v -Xlinker -v -o -time"));
        for line in ["-v", "-time", "-MJ a.json", "-gen-reproducer", "-fdriver-only", "-", "--new", "-o"] {
            assert!(!is_shown(line), "{line}");
        }
    }
}
