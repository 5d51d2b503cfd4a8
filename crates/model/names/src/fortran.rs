//! Fortran's names, from the symbols that flang makes of them.
//!
//! The scheme is in flang/docs/BijectiveInternalNameUniquing.md: after `_Q`, each scope and the entity
//! itself is a capital letter for its kind and a name in lower case.

/// Module, submodule, host procedure, procedure, variable, and `EC` for a constant.
const KINDS: [&str; 6] = ["M", "S", "F", "P", "EC", "E"];
const MAIN: &str = "_QQmain";

/// `physics::advance` for `_QMphysicsPadvance`, as debuggers spell it.
pub(crate) fn demangle(symbol: &str) -> Option<String> {
    let (stem, suffix) = symbol.split_at(symbol.find('.').unwrap_or(symbol.len()));
    if stem == MAIN {
        return Some(format!("main program{suffix}"));
    }
    let (mut rest, mut names) = (stem.strip_prefix("_Q")?, Vec::new());
    while !rest.is_empty() {
        rest = KINDS.iter().find_map(|kind| rest.strip_prefix(kind))?;
        let name;
        (name, rest) = rest.split_at(rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()));
        // The main program is a scope with no name.
        names.extend(Some(name).filter(|name| !name.is_empty()));
    }
    (!names.is_empty()).then(|| names.join("::") + suffix)
}

/// The same for the procedure that holds a target region. One outside any module has only a final `_`,
/// which would say too little of any other symbol.
pub(crate) fn demangle_host(symbol: &str) -> Option<String> {
    let is_name =
        |name: &&str| name.starts_with(|c: char| c.is_ascii_lowercase()) && name.chars().all(is_in_name);
    demangle(symbol).or_else(|| symbol.strip_suffix('_').filter(is_name).map(Into::into))
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_' || c == '$'
}

#[cfg(test)]
mod tests {
    use crate::demangle;

    #[test]
    fn names_are_spelt_as_in_the_source() {
        for (symbol, name) in [
            ("_QMphysicsPadvance", "physics::advance"),
            ("_QMphysicsEgain", "physics::gain"),
            ("_QMphysicsECpi", "physics::pi"),
            ("_QMm_rhsSimplFstepPinner_2.internalized", "m_rhs::impl::step::inner_2.internalized"),
            ("_QFPinner", "inner"),
            ("__omp_offloading_fe00_98c086__QMphysicsPadvance_l14", "physics::advance, line 14"),
            ("__omp_offloading_fe00_98c086__QMmPsolve_l2_l14_1", "m::solve_l2, line 14 (1)"),
            ("__omp_offloading_fe00_98c086_axpy__l30", "axpy, line 30"),
            ("__omp_offloading_fe00_98c086__QQmain_l36", "main program, line 36"),
            ("__omp_offloading_1_2_axpy__l3_kernel_environment", "axpy, line 3 (kernel_environment)"),
            ("__omp_offloading_1_2__QMmPs_l3..omp_par.5", "m::s, line 3 (omp_par.5)"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn other_names_stay() {
        for symbol in
            ["_Q", "_QF", "_QQclX6869", "_QMmTtype", "_Queue", "size_", "__omp_offloading_1_2_main_l3"]
        {
            assert_eq!(demangle(symbol), symbol);
        }
    }
}
