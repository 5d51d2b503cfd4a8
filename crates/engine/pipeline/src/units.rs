//! A planned link's units, and the account of what each one cost. Back ends work through it.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use futures::TryStreamExt;
use futures::stream::FuturesUnordered;
use kiln_digest::{Digest, KeyBuilder};
use kiln_job::{Content, Job, Run, Source, Success};
use kiln_link::{Cause, Progress, Route, TargetReport, Timing, UnitReport};
use kiln_plan::{Plan, UnitId, UnitSource};
use kiln_reason::{Detours, Reason};
use rayon::prelude::*;
use tokio::task::coop::unconstrained;

use crate::error::SplitError;
use crate::history::{Done, History, Round};
use crate::linking::{Linking, compute};
use crate::{twins, warnings};

/// For a unit that has never been lowered. Only the order that it gives matters much.
const TIME_PER_UNIT: Duration = Duration::from_millis(5);
const TIME_PER_INSTRUCTION: Duration = Duration::from_micros(100);

pub struct Units<'a> {
    pub linking: &'a Linking<'a>,
    pub plan: Arc<Plan>,
    pub sources: Arc<[UnitSource]>,
    round: Round,
    previous: Arc<History>,
    accounts: Mutex<Vec<Account>>,
    /// The jobs that this link ran for a plan that it gave up. The first unit to use one was lowered, not reused.
    unclaimed: Mutex<HashMap<Digest, Run>>,
}

#[derive(Clone, Default)]
struct Account {
    /// Of the first job that ran.
    timing: Option<Timing>,
    duration: Duration,
    last_job: Option<Digest>,
    diagnostics: Vec<u8>,
    after: Vec<u32>,
}

/// How the units compare with the last link's.
pub(crate) struct Review {
    history: History,
    /// Each unit's last job, and why it was lowered.
    jobs: Vec<Digest>,
    causes: Vec<Option<Cause>>,
}

impl<'a> Units<'a> {
    pub(crate) async fn plan(
        linking: &'a Linking<'a>,
        round: Round,
        make_plan: impl FnOnce() -> Result<Plan, Reason> + Send + 'static,
    ) -> Result<Self, SplitError> {
        let planned = compute(move || {
            let plan = make_plan()?;
            let sources: Vec<UnitSource> =
                (0..plan.units.len()).into_par_iter().map(|unit| plan.source(unit)).collect();
            Ok::<_, Reason>((plan, sources))
        });
        let (planned, previous) = tokio::join!(planned, History::load(linking, round));
        let (plan, sources) = planned?.map_err(SplitError::Unsplittable)?;
        let accounts = Mutex::new(vec![Account::default(); sources.len()]);
        let unclaimed = Mutex::new(linking.jobs_run().clone());
        Ok(Self {
            linking,
            plan: Arc::new(plan),
            sources: sources.into(),
            round,
            previous: Arc::new(previous),
            accounts,
            unclaimed,
        })
    }

    fn accounts(&self) -> MutexGuard<'_, Vec<Account>> {
        self.accounts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn estimate(&self, unit: UnitId) -> Duration {
        let guess =
            || TIME_PER_UNIT + TIME_PER_INSTRUCTION.saturating_mul(self.sources[unit].instructions as u32);
        self.previous.duration(&self.plan.units[unit].name).unwrap_or_else(guess)
    }

    /// The unit's text, written only if a job needs it.
    pub fn text(&self, unit: UnitId) -> Content {
        self.edited_text(unit, "", |text| text)
    }

    /// The same after `edit`, all of whose effect `description` must tell.
    pub fn edited_text(
        &self,
        unit: UnitId,
        description: &str,
        edit: impl Fn(String) -> String + Send + Sync + 'static,
    ) -> Content {
        let fingerprint =
            KeyBuilder::new("unit").digest(self.sources[unit].fingerprint).text(description).finish();
        let plan = self.plan.clone();
        Content::Generated {
            fingerprint,
            base: None,
            generate: Arc::new(move |_| edit(plan.text(unit)).into()),
        }
    }

    /// Runs one of a unit's jobs. The caller decides which of its diagnostics to [`Self::warn`] of.
    pub async fn run(&self, unit: UnitId, job: &Job) -> Result<Success, SplitError> {
        let name = &self.plan.units[unit].name;
        let mut result = self.linking.run(job, name, self.estimate(unit)).await;
        if let Err(SplitError::JobFailed(failed)) = &mut result {
            let diagnostics = &mut failed.failure.diagnostics;
            *diagnostics = self.restored(unit, diagnostics);
        }
        let (mut success, key) = (result?, job.key());
        if let Some(run) = self.unclaimed.lock().unwrap_or_else(PoisonError::into_inner).remove(&key) {
            success.source = Source::Ran(run);
        }
        if self.linking.link.command.is_compile() {
            self.linking.require_silence(&self.restored(unit, &success.diagnostics))?;
        }
        let account = &mut self.accounts()[unit];
        account.duration += success.duration;
        account.last_job = Some(key);
        if matches!(success.source, Source::Ran(_)) {
            account.timing.get_or_insert_with(|| self.linking.timing(name, &success));
        }
        Ok(success)
    }

    pub fn warn(&self, unit: UnitId, diagnostics: &[u8]) {
        self.accounts()[unit].diagnostics.extend(self.restored(unit, diagnostics));
    }

    /// A job's diagnostics with the program's own names and lines.
    fn restored(&self, unit: UnitId, diagnostics: &[u8]) -> Vec<u8> {
        let UnitSource { renaming, positions, .. } = &self.sources[unit];
        let placed = positions.as_ref().map_or(diagnostics.into(), |all| all.in_diagnostics(diagnostics));
        renaming.apply(&placed).into_owned()
    }

    pub fn waited_for(&self, unit: UnitId, others: impl Iterator<Item = UnitId>) {
        self.accounts()[unit].after.extend(others.map(|other| other as u32));
    }

    /// Lowers every unit, the longest first, and returns their objects in the plan's order.
    pub async fn lower_all<F>(&self, lower: impl Fn(UnitId) -> F) -> Result<Vec<Bytes>, SplitError>
    where
        F: Future<Output = Result<Bytes, SplitError>>,
    {
        let mut order: Vec<(Duration, UnitId)> =
            (0..self.sources.len()).map(|unit| (self.estimate(unit), unit)).collect();
        order.sort_by_key(|&(estimate, _)| Reverse(estimate));
        let work_left = order.iter().map(|(estimate, _)| estimate).sum();
        self.linking.progress.send_replace(Progress {
            units: order.len() as u32,
            work_left,
            ..Progress::default()
        });

        let start = |&(estimate, unit): &(Duration, UnitId)| {
            let lowering = lower(unit);
            async move { Ok::<_, SplitError>((unit, estimate, lowering.await?)) }
        };
        let mut running: FuturesUnordered<_> = order.iter().map(start).collect();
        let mut objects = vec![Bytes::new(); order.len()];
        // Within tokio's budget only a few advance at each poll of them all, which is quadratic.
        while let Some((unit, estimate, object)) = unconstrained(running.try_next()).await? {
            objects[unit] = object;
            let was_reused = self.accounts()[unit].timing.is_none();
            self.linking.progress.send_modify(|progress| {
                progress.done += 1;
                progress.reused += u32::from(was_reused);
                progress.work_left = progress.work_left.saturating_sub(estimate);
                progress.work_done += if was_reused { Duration::ZERO } else { estimate };
            });
        }
        Ok(objects)
    }

    /// What the stock link would say of the code in `objects`.
    pub(crate) fn warnings(&self, objects: &[Bytes], also_known: &[&str]) -> Result<Vec<u8>, Reason> {
        if self.linking.link.command.is_compile() {
            return Ok(Vec::new());
        }
        let diagnostics: Vec<_> = self.accounts().iter().map(|account| account.diagnostics.clone()).collect();
        warnings::merge(&self.plan, &self.sources, &diagnostics, objects, also_known)
    }

    /// For when all are lowered. It reads the whole program, but needs nothing of the join.
    pub(crate) async fn review(&self) -> Result<Review, SplitError> {
        let accounts = self.accounts().clone();
        let jobs: Vec<_> = accounts
            .iter()
            .zip(&*self.sources)
            .map(|(own, source)| own.last_job.unwrap_or(source.fingerprint))
            .collect();
        let done = accounts.iter().zip(&jobs).zip(&*self.sources).map(|((own, &job), source)| Done {
            job,
            duration: own.duration,
            ran: own.timing.is_some(),
            sketch: source.positions.as_ref().map(|all| all.sketch),
        });
        let (previous, plan, done) = (self.previous.clone(), self.plan.clone(), done.collect::<Vec<_>>());
        let link = self.linking.link.clone();
        let (history, causes) = compute(move || previous.after_split(&link, &plan, &done)).await?;
        Ok(Review { history, jobs, causes })
    }

    pub(crate) async fn report(self, review: Review, stages: Vec<Timing>) -> TargetReport {
        let (Review { history, jobs, causes }, accounts) = (review, std::mem::take(&mut *self.accounts()));
        history.store(self.linking, self.round).await;

        let mut unit_reports = Vec::new();
        for ((unit, account), cause) in self.plan.units.iter().zip(&accounts).zip(causes) {
            let (start, worker) =
                account.timing.clone().map(|ran| (ran.start, ran.worker)).unwrap_or_default();
            unit_reports.push(UnitReport {
                timing: Timing { name: unit.name.clone(), start, duration: account.duration, worker },
                cause,
                kernels: unit.kernels,
                held_by: unit.held_by.clone().filter(|_| unit.kernels > 1),
                after: account.after.clone(),
            });
        }
        let reuse =
            twins::discount(&mut unit_reports, &jobs, self.linking.jobs_run().keys().copied().collect());
        // Freeing them takes milliseconds, which the client need not wait for.
        let large = (self.plan, self.sources, self.previous, history);
        rayon::spawn(move || drop(large));

        let reused = || unit_reports.iter().filter(|unit| unit.cause.is_none());
        TargetReport {
            source: None,
            route: Route::Split,
            detours: Detours::default(),
            units: unit_reports.len() as u32,
            lowered: (unit_reports.len() - reused().count()) as u32,
            time_saved: reused().map(|unit| unit.timing.duration).sum(),
            reuse,
            unit_reports,
            stages,
            reproducer: None,
        }
    }
}
