//! Orders the jobs of function units and their callers; [`crate::functions`] explains them.
//!
//! Each such unit is optimised once its callees are, and gets its code once they have theirs.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashSet;
use futures::FutureExt;
use futures::future::{BoxFuture, try_join, try_join_all};
use kiln_digest::{Digest, KeyBuilder};
use kiln_job::Content;
use kiln_pipeline::{SplitError, Units, compute};
use kiln_plan::{Callee, FUNCTION_NAME, UnitId};
use kiln_reason::Reason;
use tokio::sync::OnceCell;

use crate::functions::{self, Calibration, CalleesLds, Inferred, Interface, Survivors, Usage};
use crate::jobs::{self, Lowerer, Stage};
use crate::kernel_id;

async fn calibrate(units: &Units<'_>, lowerer: Lowerer<'_>) -> Result<Calibration, SplitError> {
    let trial = Content::in_memory(Calibration::trial(&units.plan.preamble()).into());
    let job = lowerer.lower(Stage::Generate { print_clobbers: true }, trial);
    let calibration =
        match units.linking.run(&job, "a trial of function units", Duration::from_secs(10)).await {
            Ok(success) => Calibration::read(&units.linking.output(&success).await?, &success.diagnostics),
            Err(SplitError::JobFailed(failed)) if !failed.failure.crashed() => None,
            Err(error) => return Err(error),
        };
    calibration.ok_or(SplitError::Refused(Reason::NoFunctionUnits))
}

pub struct FunctionUnits<'a> {
    units: &'a Units<'a>,
    lowerer: Lowerer<'a>,
    calibration: OnceCell<Calibration>,
    optimised: Vec<OnceCell<Optimised>>,
    lowered: Vec<OnceCell<Lowered>>,
    survivors: Vec<OnceCell<Survivors>>,
    /// The most that any function behind a pointer uses.
    indirect: OnceCell<Usage>,
}

struct Optimised {
    text: Digest,
    /// For a function whose signature the optimiser was free to change.
    interface: Option<Interface>,
    /// For any other that is called by name.
    inferred: Option<Inferred>,
}

struct Lowered {
    object: Bytes,
    usage: Usage,
}

impl<'a> FunctionUnits<'a> {
    pub fn new(units: &'a Units<'a>, lowerer: Lowerer<'a>) -> Self {
        let (calibration, indirect) = (OnceCell::new(), OnceCell::new());
        let (optimised, lowered) = units.sources.iter().map(|_| (OnceCell::new(), OnceCell::new())).unzip();
        let survivors = units.sources.iter().map(|_| OnceCell::new()).collect();
        Self { units, lowerer, calibration, optimised, lowered, survivors, indirect }
    }

    pub fn involve(&self, unit: UnitId) -> bool {
        let planned = &self.units.plan.units[unit];
        let calls_out = planned.calls_indirectly || !self.units.sources[unit].callees.is_empty();
        planned.function().is_some() || (planned.kernels > 0 && planned.can_call_out() && calls_out)
    }

    pub async fn object(&self, unit: UnitId) -> Result<Bytes, SplitError> {
        Ok(self.lowered(unit).await?.object.clone())
    }

    /// The trial runs while the first units are optimised. Its failure comes before any of theirs.
    pub async fn beside_trial<T>(
        &self,
        lowering: impl Future<Output = Result<T, SplitError>>,
    ) -> Result<T, SplitError> {
        try_join(self.calibration(), lowering.map(Ok)).await?.1
    }

    async fn calibration(&self) -> Result<Calibration, SplitError> {
        self.calibration.get_or_try_init(|| calibrate(self.units, self.lowerer)).await.copied()
    }

    fn optimised(&self, unit: UnitId) -> BoxFuture<'_, Result<&Optimised, SplitError>> {
        self.optimised[unit].get_or_try_init(move || self.optimise(unit)).boxed()
    }

    fn lowered(&self, unit: UnitId) -> BoxFuture<'_, Result<&Lowered, SplitError>> {
        self.lowered[unit].get_or_try_init(move || self.generate(unit)).boxed()
    }

    async fn optimise(&self, unit: UnitId) -> Result<Optimised, SplitError> {
        let (units, planned) = (self.units, &self.units.plan.units[unit]);
        let (mut appendix, mut inferred) = (String::new(), Vec::new());
        // Those are not recursive, so this waits for nothing that waits for it.
        let is_called = |callee: &&Callee| {
            units.plan.units[callee.unit].function().is_some_and(|function| function.is_called)
        };
        for callee in units.sources[unit].callees.iter().filter(is_called) {
            let optimised = self.optimised(callee.unit).await?;
            let adapter = optimised.interface.as_ref().zip(callee.adapter.as_ref());
            appendix.extend(adapter.map(|(interface, adapter)| interface.adapter(&callee.name, adapter)));
            inferred.extend(optimised.inferred.clone().map(|found| (callee.name.clone(), found)));
        }
        let header = planned.function().and_then(|function| Some((function, units.plan.header(unit)?)));
        if let Some((_, header)) = &header {
            appendix += &functions::probes(planned, header)?;
        }
        let passes_id = kernel_id::must_be_passed(units, unit);
        let description = format!("{inferred:?}{appendix}{}", if passes_id { "kernel ID" } else { "" });
        let text = units.edited_text(unit, &description, move |text| {
            let text = if passes_id { kernel_id::pass(text) } else { text };
            Inferred::apply(&inferred, &text) + &appendix
        });
        let success = units.run(unit, &self.lowerer.lower(Stage::Optimise, text)).await?;
        units.warn(unit, &jobs::warnings(&success.diagnostics, false)?);
        let text = success.outputs[0];
        let interface = match header.filter(|(function, _)| !function.has_fixed_signature) {
            Some((_, header)) => Some(Interface::read(planned, &header, &self.read(text).await?)?),
            None => None,
        };
        let inferred =
            match planned.function().filter(|function| function.has_fixed_signature && function.is_called) {
                Some(_) => Inferred::read(planned, &self.read(text).await?),
                None => None,
            };
        Ok(Optimised { text, interface, inferred })
    }

    async fn read(&self, text: Digest) -> Result<String, SplitError> {
        Ok(String::from_utf8_lossy(&self.units.linking.cache().blob(text).await?).into())
    }

    /// The optimiser may have made a direct call of one through a pointer. Only where the unit
    /// holds some function's address need its text be read to find out.
    async fn direct_callees(&self, unit: UnitId, text: Digest) -> Result<Vec<&'a Callee>, SplitError> {
        let mut callees: Vec<&Callee> = self.units.sources[unit].callees.iter().collect();
        if callees.iter().any(|callee| callee.adapter.is_none()) {
            let text = self.read(text).await?;
            let called = functions::direct_callees(&text);
            callees.retain(|callee| called.contains(callee.name.as_str()));
        }
        Ok(callees)
    }

    async fn generate(&self, unit: UnitId) -> Result<Lowered, SplitError> {
        let (units, planned) = (self.units, &self.units.plan.units[unit]);
        let text = self.optimised(unit).await?.text;
        let callees = self.direct_callees(unit, text).await?;
        let cycle = |unit: UnitId| units.plan.units[unit].function().map(|function| function.cycle);
        if callees.iter().any(|callee| cycle(callee.unit) == cycle(unit)) {
            return Err(Reason::UnitsRecurse { function: planned.name.as_str().into() }.into());
        }
        let is_inlinable =
            |callee: &&&Callee| units.plan.units[callee.unit].function().is_some_and(|f| !f.is_noinline);
        if let Some(resolved) = callees.iter().find(is_inlinable) {
            return Err(Reason::CallResolved {
                function: units.plan.units[resolved.unit].name.as_str().into(),
            }
            .into());
        }
        units.waited_for(unit, callees.iter().map(|callee| callee.unit));

        // Only a kernel can wait for every function: a function may be one of them.
        let is_kernel = planned.function().is_none();
        let indirect = if is_kernel && planned.calls_indirectly {
            Some(self.indirect(unit).await?.clone())
        } else {
            None
        };
        let mut stand_ins = Vec::new();
        for callee in callees {
            let mut usage = self.lowered(callee.unit).await?.usage.clone();
            if let Some(indirect) = &indirect
                && units.plan.units[callee.unit].calls_indirectly
                && usage.resources.dynamic_stack != Some(false)
            {
                usage.resources.cover_registers(&indirect.resources);
            }
            stand_ins.push((callee.name.clone(), usage));
        }

        let lds = CalleesLds::of(planned, &units.sources[unit].lds).filter(|_| is_kernel);
        if lds.is_some() {
            self.check_lds(unit).await?;
        }

        let calibration = self.calibration().await?;
        let fingerprint = KeyBuilder::new("stand-ins")
            .digest(text)
            .text(&format!("{calibration:?} {stand_ins:?} {indirect:?}"))
            .text(&lds.as_ref().map(CalleesLds::describe).unwrap_or_default())
            .finish();
        let generate = move |text: Bytes| {
            let text =
                calibration.with_stand_ins(&String::from_utf8_lossy(&text), &stand_ins, indirect.as_ref());
            match &lds {
                Some(lds) => lds.show(&text).into(),
                None if is_kernel => text.into(),
                None => functions::after_optimisation(&text).into(),
            }
        };
        let stage =
            Stage::Generate { print_clobbers: planned.function().is_some_and(|function| function.is_called) };
        let job = self
            .lowerer
            .lower(stage, Content::Generated { fingerprint, base: Some(text), generate: Arc::new(generate) });
        let success = units.run(unit, &job).await?;
        let object = units.linking.output(&success).await?;
        let (usage, diagnostics) = if is_kernel {
            (Usage::default(), success.diagnostics)
        } else {
            Usage::read(&object, &success.diagnostics, FUNCTION_NAME)?
        };
        units.warn(unit, &jobs::warnings(&diagnostics, false)?);
        Ok(Lowered { object, usage })
    }

    /// Refuses a kernel that has room for a variable which neither it nor its callees still read.
    async fn check_lds(&self, kernel: UnitId) -> Result<(), SplitError> {
        let planned = &self.units.plan.units[kernel];
        let mut unread: HashSet<u32> = planned.planned_lds().collect();
        let (mut pending, mut seen) = (vec![kernel], HashSet::default());
        while !unread.is_empty() {
            let Some(unit) = pending.pop() else {
                return Err(Reason::DeadLds { kernel: planned.name.as_str().into() }.into());
            };
            let text = self.optimised(unit).await?.text;
            let survivors = self.survivors(unit, text).await?;
            survivors.read.iter().for_each(|number| _ = unread.remove(number));
            let direct = self.direct_callees(unit, text).await?.into_iter().map(|callee| callee.unit);
            let callees = direct.chain(self.escaping().filter(|_| survivors.calls_indirectly));
            pending.extend(callees.filter(|&callee| seen.insert(callee)));
        }
        Ok(())
    }

    async fn survivors(&self, unit: UnitId, text: Digest) -> Result<&Survivors, SplitError> {
        let find = async || {
            let (text, sources) = (self.units.linking.cache().blob(text).await?, self.units.sources.clone());
            let name = self.units.plan.units[unit].name.clone();
            Ok(compute(move || Survivors::find(&name, &text, &sources[unit].lds)).await??)
        };
        self.survivors[unit].get_or_try_init(find).await
    }

    fn escaping(&self) -> impl Iterator<Item = UnitId> + use<'a> {
        let units = &self.units.plan.units;
        (0..units.len()).filter(|&unit| units[unit].function().is_some_and(|function| function.escapes))
    }

    async fn indirect(&self, caller: UnitId) -> Result<&Usage, SplitError> {
        self.units.waited_for(caller, self.escaping());
        let find = async || {
            let mut most = Usage::default();
            for lowered in try_join_all(self.escaping().map(|unit| self.lowered(unit))).await? {
                most.resources.cover_registers(&lowered.usage.resources);
            }
            Ok(most)
        };
        self.indirect.get_or_try_init(find).await
    }
}
