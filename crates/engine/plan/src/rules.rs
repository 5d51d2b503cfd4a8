//! What the plan must allow for in a target, and in the tools that follow the planner.

/// Names, in each of which one `*` may stand for any text.
pub type Patterns = &'static [&'static str];

#[derive(Clone, Copy, Debug)]
pub struct TargetRules {
    /// That of LDS, the memory that belongs to one work-group.
    pub lds_address_space: u32,
    /// The attribute that tells the back end how much LDS the planner has laid out for a kernel.
    /// A target without one gets no function units.
    pub lds_size_attribute: Option<&'static str>,
    /// The attributes that the back end passes from a kernel down to its callees.
    pub launch_attributes: Patterns,
    pub work_group: Option<WorkGroupRules>,
    /// The symbols of a unit's object can be renamed. Otherwise what units share has its real name in
    /// their text.
    pub renames_symbols: bool,
    /// The output keeps a function that is exported or used though no kernel reaches it, and the host
    /// can look up its address.
    pub exports_functions: bool,
    /// A unit goes through LTO, which drops what is internal and unused before it optimises, and
    /// makes what is hidden internal. So what units share can't be hidden.
    pub internalises_hidden: bool,
    /// There is no `.init_array`: the back end exports a variable named after each constructor.
    pub names_constructors: bool,
    /// The optimiser turns a table of pointers to constants into offsets from itself, if it has one use, and
    /// the back end then crashes. A unit may hold only one of the table's uses.
    pub spoils_pointer_tables: bool,
    /// An address space that the assembler lays out as if its module were the whole program.
    pub fixed_bank: Option<u32>,
    /// The functions of the target's libraries that the optimiser may know by name.
    pub library_functions: Patterns,
    /// Functions that format text, and only read what their arguments point to. This holds of one
    /// only if no input defines it.
    pub formatting_functions: Patterns,
    pub numbered_printf: Option<NumberedPrintf>,
    /// Symbols that show a pass or a runtime to rely on the whole program, each with the feature's name.
    pub whole_program_symbols: &'static [(&'static str, &'static str)],
    pub known: KnownWords,
}

/// The back end gives a function as many registers as the largest work-group that calls it leaves room for.
#[derive(Clone, Copy, Debug)]
pub struct WorkGroupRules {
    /// Its value is the least and the greatest size, with a comma between.
    pub attribute: &'static str,
    pub largest: u32,
    /// Set if the back end narrows a stated size to that of the callers which it sees. It is then shown one
    /// that it can't look into, in this section, which the join must drop.
    pub ghost_section: Option<&'static str>,
}

/// The back end numbers the formats of one module's calls to `function`, so those calls share a unit.
#[derive(Clone, Copy, Debug)]
pub struct NumberedPrintf {
    pub function: &'static str,
    /// Each call becomes one to this, which must be beside it under its own name.
    pub allocator: &'static str,
    /// The named metadata that lists the formats.
    pub formats: &'static str,
    /// A format for the other units of a program that has any, since kernels get the hidden argument
    /// for the buffer only where their module has one. The join must drop it.
    pub marker: &'static str,
}

/// The target's own words of IR that mean the same in a unit as in the whole program.
#[derive(Clone, Copy, Debug)]
pub struct KnownWords {
    /// The word after `llvm.`.
    pub intrinsics: Patterns,
    pub attachments: Patterns,
    /// Keys of string attributes.
    pub attributes: Patterns,
    /// Named metadata. An entry that names one symbol goes wherever that does, and any other into
    /// every unit.
    pub lists: Patterns,
}
