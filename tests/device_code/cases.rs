//! One test for each folder in `tests/cases`.

macro_rules! cases {
    ($($name:ident,)*) => {
        $(#[test]
        fn $name() {
            kiln_harness::run_case(env!("CARGO_BIN_EXE_kiln"), stringify!($name));
        })*

        #[test]
        fn every_folder_is_listed() {
            assert_eq!(kiln_harness::case_names(), [$(stringify!($name)),*]);
        }
    };
}

cases! {
    addresses_from_the_host,
    aliases,
    aliasing_metadata,
    annotations,
    archive_members,
    assembly_scopes,
    assembly_state,
    buffered_printf,
    constant_addresses,
    constant_tables,
    constructors,
    constructors_direct,
    cross_file_calls,
    debug_information,
    device_init,
    dispatch_alloca,
    dispatch_arguments,
    dispatch_bounds,
    dispatch_chains,
    dispatch_effects,
    dispatch_frames,
    dispatch_lds,
    dispatch_link_time_constants,
    dispatch_printf,
    dispatch_promoted_arrays,
    dispatch_recursion,
    dispatch_register_files,
    dispatch_table,
    dispatch_tree,
    dynamic_lds,
    enqueued_kernels,
    equal_kernels,
    explicit_instantiation,
    function_addresses,
    host_only_kernels,
    host_visible_variables,
    hostcall_printf,
    implicit_arguments,
    inline_asm,
    kernel_addresses,
    lds_in_callees,
    local_function_pointers,
    managed_variables,
    maths_library,
    mismatched_declarations,
    module_asm,
    odd_names,
    opencl_printf,
    openmp_constructors,
    openmp_indirect,
    openmp_nested,
    openmp_reductions,
    openmp_regions,
    openmp_team_reductions,
    openmp_variables,
    optimisation_levels,
    own_vprintf,
    recursion,
    resolved_pointers,
    standard_parallelism,
    statics_with_one_name,
    stored_pointers,
    types_with_one_name,
    undefined_weak,
    used_and_sections,
    variables_exist_once,
    virtual_calls,
    weak_and_inline,
    weak_hooks,
}
