//! A random program of several files, as a structure that can be drawn and made smaller.

use fastrand::Rng;

pub const FILES: usize = 3;
/// Pointers only ever lead to the first few functions, which call through none.
pub const TARGETS: usize = 3;
pub const VARIABLES: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Model {
    Hip { llvm: u32 },
    OpenMp,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub model: Model,
    /// Each calls only earlier ones.
    pub functions: Vec<Function>,
    pub kernels: Vec<Kernel>,
    /// What each getter returns.
    pub switches: [bool; VARIABLES],
}

#[derive(Clone, Debug)]
pub struct Function {
    pub file: usize,
    pub is_noinline: bool,
    /// Besides `x`, it takes a pointer and a number.
    pub has_more_parameters: bool,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub file: usize,
    /// The greatest work-group. For OpenMP it picks the kind of region.
    pub bound: Option<u32>,
    pub steps: Vec<Step>,
}

/// A statement that changes `x`.
#[derive(Clone, Debug)]
pub enum Step {
    Mix(u32),
    /// Long code that needs few registers.
    Churn(u32),
    /// Keeps this many values in registers.
    Hungry(u32),
    Frame(u32),
    PrivateArray,
    Template(u32),
    Constants {
        words: u32,
    },
    Count,
    /// With a literal for the number, or else `x`.
    Call {
        function: usize,
        literal: Option<u32>,
    },
    Recurse,
    Callback(usize),
    Table(Table),
    Virtual {
        is_known: bool,
    },
    OwnLds {
        words: u32,
    },
    SharedLds(usize),
    /// Only if a getter in another file says so.
    Switched(usize, Box<Step>),
    SetMode(usize),
    UseMode(usize),
    SetHook,
    CallHook,
}

#[derive(Clone, Copy, Debug)]
pub enum Table {
    Constant,
    Exported,
    BehindAccessor,
}

impl Program {
    pub fn draw(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let model = match seed % 10 {
            9 => Model::OpenMp,
            digit => Model::Hip { llvm: [19, 22][digit as usize % 2] },
        };
        // A program in which anything can happen soon has one kernel that does it all.
        let kinds: Vec<u32> = (0..20).filter(|_| rng.bool()).chain([0, 8, 8]).collect();
        let steps = |rng: &mut Rng, functions: usize, is_kernel: bool| {
            let drawn = (0..rng.usize(1..4)).map(|_| Step::draw(rng, &kinds, functions));
            drawn.filter(|step| step.fits(model, functions, is_kernel)).collect()
        };
        let count = rng.usize(TARGETS..8);
        let function = |index| Function {
            file: rng.usize(..FILES),
            is_noinline: rng.u32(..3) == 0,
            has_more_parameters: index >= TARGETS && rng.bool(),
            steps: steps(rng, index, false),
        };
        let functions = (0..count).map(function).collect();
        let kernels = rng.usize(2..if model == Model::OpenMp { 4 } else { 6 });
        let kernel = |_| Kernel {
            file: rng.usize(..FILES),
            bound: [None, Some(64), Some(256), Some(512)][rng.usize(..4)],
            steps: steps(rng, count, true),
        };
        let kernels = (0..kernels).map(kernel).collect();
        Self { model, functions, kernels, switches: [rng.bool(), false] }
    }

    /// Each program that is one step simpler, the boldest first.
    pub fn simpler(&self) -> Vec<Self> {
        let mut all = Vec::new();
        let mut add = |change: &dyn Fn(&mut Self)| {
            all.push(self.clone());
            change(all.last_mut().unwrap());
        };
        for (at, kernel) in self.kernels.iter().enumerate() {
            (self.kernels.len() > 1).then(|| add(&|program| _ = program.kernels.remove(at)));
            (0..kernel.steps.len())
                .for_each(|step| add(&|program| _ = program.kernels[at].steps.remove(step)));
            kernel.bound.is_some().then(|| add(&|program| program.kernels[at].bound = None));
        }
        for (at, function) in self.functions.iter().enumerate().rev() {
            (function.steps.len() > 1).then(|| add(&|program| program.functions[at].steps.clear()));
            (0..function.steps.len())
                .for_each(|step| add(&|program| _ = program.functions[at].steps.remove(step)));
            function.is_noinline.then(|| add(&|program| program.functions[at].is_noinline = false));
        }
        all
    }

    /// The simplest program of which `fails` still holds.
    pub fn reduce(mut self, fails: impl Fn(&Self) -> bool) -> Self {
        loop {
            let (mut next, mut is_smaller) = (0, false);
            while let Some(candidate) = self.simpler().into_iter().nth(next) {
                if fails(&candidate) {
                    (self, is_smaller) = (candidate, true);
                } else {
                    next += 1;
                }
            }
            if !is_smaller {
                return self;
            }
        }
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        let of_functions = self.functions.iter().flat_map(|function| &function.steps);
        of_functions.chain(self.kernels.iter().flat_map(|kernel| &kernel.steps))
    }
}

impl Step {
    fn draw(rng: &mut Rng, kinds: &[u32], functions: usize) -> Self {
        let variable = rng.usize(..VARIABLES);
        match kinds[rng.usize(..kinds.len())] {
            1 => Self::Churn([8, 30, 120, 300][rng.usize(..4)]),
            2 => Self::Hungry([12, 40, 90, 140][rng.usize(..4)]),
            3 => Self::Frame(4 << rng.u32(..6)),
            4 => Self::PrivateArray,
            5 => Self::Template(rng.u32(..3)),
            6 => Self::Constants { words: [4, 256][variable] },
            7 => Self::Count,
            8 if functions > 0 => {
                Self::Call { function: rng.usize(..functions), literal: rng.bool().then(|| rng.u32(1..4)) }
            }
            9 => Self::Recurse,
            10 => Self::Callback(rng.usize(..TARGETS)),
            11 => Self::Table([Table::Constant, Table::Exported, Table::BehindAccessor][rng.usize(..3)]),
            12 => Self::Virtual { is_known: rng.bool() },
            13 => Self::OwnLds { words: [64, 1024][variable] },
            14 => Self::SharedLds(variable),
            15 => Self::Switched(variable, Self::draw(rng, kinds, functions).into()),
            16 | 17 => [Self::SetMode, Self::UseMode][rng.usize(..2)](variable),
            18 | 19 => [Self::SetHook, Self::CallHook][variable].clone(),
            _ => Self::Mix(rng.u32(1..100)),
        }
    }

    /// Whether it may follow that many functions, and still gives one result.
    fn fits(&self, model: Model, functions: usize, is_kernel: bool) -> bool {
        let is_hip = model != Model::OpenMp;
        match self {
            Self::Switched(_, step) => step.fits(model, functions, is_kernel),
            Self::Callback(_) => functions >= TARGETS,
            Self::Table(_) | Self::Virtual { .. } | Self::CallHook => is_hip && functions >= TARGETS,
            Self::SetMode(_) | Self::SetHook => is_hip && is_kernel,
            Self::OwnLds { .. } | Self::SharedLds(_) | Self::UseMode(_) | Self::Recurse => is_hip,
            _ => true,
        }
    }
}
