//! The options of clang's driver whose whole effect is in the plan that it prints for `-###`.
//!
//! With any other, the driver may print, write or change something itself, so it has to run. That
//! costs a tenth of a second and nothing else. The source is `clang/Driver/Options.td`.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use kiln_reason::Reason;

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
    -fstandalone-debug -fsanitize* -fprofile-* -fcoverage-mapping -ftest-coverage -fpermissive
    -c -x* -MD -MMD -MP -MV -MF* -MT* -MQ* -include* -iquote* -idirafter* --std=* -ansi -undef -nobuiltininc
    --cuda-device-only --offload-device-only --cuda-compile-host-device --offload-host-device --cuda-feature=*
    --cuda-include-ptx=* --no-cuda-include-ptx=* --no-cuda-version-check --cuda-noopt-device-debug -nocuda*
    --no-cuda-noopt-device-debug --cuda-path-ignore-env --no-cuda-gpu-arch=* --ptxas-path=* --no-offload-inc
    --libomptarget-* --gpu-bundle-output --no-gpu-bundle-output -fuse-cuid=hash -fuse-cuid=none -fcoroutines
    -gmlt -gline-directives-only -gcolumn-info -fdebug-default-version=* -fdebug-compilation-dir=*
    -ffile-compilation-dir=* -flimit-debug-info -fcxx-exceptions -fms-extensions -fdeclspec -fchar8_t -faligned-*
    -fbuiltin -ffreestanding -fshort-enums -fshort-wchar -fenable-matrix -fexperimental-library -fclang-abi-compat=*
    -flax-vector-conversions* -frelaxed-template-template-args -fdelayed-template-parsing -fgnu-keywords
    -ftrivial-auto-var-init=* -fmerge-all-constants -fsemantic-interposition -ffinite-loops -finline*
    -fsigned-zeros -fhonor-* -ftrapping-math -frounding-math -fcx-* -fcomplex-arithmetic=* -fatomic-*
    -fdenormal-fp-math-f32=* -fexcess-precision=* -ftree-slp-vectorize -fpch-* -fcaret-diagnostics*
    -fdiagnostics-absolute-paths -fansi-escape-codes -fshow-* -finput-charset=* -fexec-charset=* -ftabstop=*";

/// Their value is the next word.
const BEFORE_A_VALUE: &str = "
    -o --output -D -U -I -L -l -B -u -z -e -T -rpath -isystem -iquote -idirafter -isysroot -include -target
    --sysroot --config -mllvm -mmlir -meabi -mthread-model -module-dependency-dir -multiply_defined
    -multiply_defined_unused -lazy_framework -lazy_library -Xlinker -Xclang -Xoffload-linker* -Xcuda-ptxas
    -Xarch_* -x -MF -MT -MQ -imacros -include-pch -iprefix -iwithprefix -iwithprefixbefore -ivfsoverlay -cxx-isystem
    -isystem-after -Xopenmp-target* -Xpreprocessor -Xcuda-fatbinary --param";

/// Of those, the ones whose value may also be joined to them, and is then parted from them by the driver.
const PARTED: &str = "-o -D -U -I -B -x -MF -MT -MQ -isystem -iquote -idirafter -include";

/// With one of these set, the driver or its bundler keeps a log or changes its own command.
const VARIABLES: &str = "CC_PRINT* CC_LOG* CCC_* FORCE_CLANG* OFFLOAD_BUNDLER_VERBOSE";

fn is_in(list: &str, word: &OsString) -> bool {
    list.split_ascii_whitespace().any(|known| match known.strip_suffix('*') {
        Some(start) => word.starts_with(start),
        None => word == known,
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Option,
    /// That of the option before it.
    Value,
    Input,
}

/// An unknown option is taken to have no value.
pub fn meanings(words: &[OsString]) -> impl Iterator<Item = Meaning> {
    words.iter().scan(false, |is_value, word| {
        let meaning = match word {
            _ if *is_value => Meaning::Value,
            word if word.starts_with("-") => Meaning::Option,
            _ => Meaning::Input,
        };
        *is_value = meaning == Meaning::Option && is_in(BEFORE_A_VALUE, word);
        Some(meaning)
    })
}

/// The options one after the other, as the driver spells them when it hashes them.
pub fn spelt_by_driver(words: &[OsString]) -> Vec<u8> {
    let spell = |(word, meaning): (&OsString, Meaning)| {
        let parted = PARTED.split(' ').find_map(|name| Some((name, word.after(name)?)));
        match (meaning, parted.filter(|_| !is_in(BEFORE_A_VALUE, word))) {
            (Meaning::Input, _) => Vec::new(),
            _ if is_in("--start-no-unused-arguments --end-no-unused-arguments", word) => Vec::new(),
            (Meaning::Value, _) => [b" ", word.as_bytes()].concat(),
            (Meaning::Option, Some((name, value))) => [name.as_bytes(), b" ", value.as_bytes()].concat(),
            (Meaning::Option, None) => word.as_bytes().into(),
        }
    };
    words.iter().zip(meanings(words)).flat_map(spell).collect()
}

pub fn plan_shows_everything(words: &[OsString]) -> bool {
    unshown_option(words).is_none()
}

/// Why the driver has to run, if it has. `words` have their response files read. One that is left may be a
/// pipe, which can be read only once.
pub fn unshown_option(words: &[OsString]) -> Option<Reason> {
    let is_known = |(index, (word, meaning)): &(usize, (&OsString, Meaning))| match (word.after("@"), meaning)
    {
        (Some(file), _) => *meaning == Meaning::Input && !Path::new(file).exists(),
        (None, Meaning::Option) if is_in(BEFORE_A_VALUE, word) => index + 1 < words.len(),
        (None, Meaning::Option) => is_in(ALONE, word),
        (None, Meaning::Value | Meaning::Input) => true,
    };
    let unknown = words.iter().zip(meanings(words)).enumerate().find(|word| !is_known(word));
    let variable = || env::vars_os().find(|(name, _)| is_in(VARIABLES, name));
    (unknown.map(|(_, (word, _))| Reason::UnknownOption { option: word.display().to_string() }))
        .or_else(|| variable().map(|(name, _)| Reason::VariableIsSet { name: name.display().to_string() }))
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
