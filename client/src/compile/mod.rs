//! Compiles without clang's driver, by following its plan: the front ends run here, and the daemon does what
//! follows them.
//!
//! Nothing is shown until every step has succeeded. If one fails, the user's own command runs.

mod hand_over;
mod steps;

use std::path::Path;

use anyhow::{Result, ensure};
use bytes::Bytes;
use kiln_command::{CommandLine, Compile};
use kiln_driver::{
    Cut, DeviceCompile, DriverPlan, Files, Held, device_compiles, needed_by_compilers, plan_of_compile,
};
use kiln_offload::archive;
use kiln_process::Exit;
use kiln_reason::Reason;

use self::steps::{Steps, Stopped};
use crate::session::{Session, Verdict};

pub enum Compiled {
    /// What is left of the plan, and the files that its steps have made so far.
    UpToTheLink(DriverPlan, Files),
    ToTheEnd(Exit),
    /// The driver must run by itself.
    No(Reason),
    /// A step has failed, and said this first. The user's own command has the last word.
    ToAFailure(String),
}

pub fn run(session: &Session, original: &CommandLine, command: &Compile) -> Result<Compiled> {
    let mut plan = match plan_of_compile(original, command)? {
        Ok(plan) => plan,
        Err(reason) => return Ok(Compiled::No(reason)),
    };
    let mut compiles = device_compiles(&plan.steps, &session.memory)?;
    let unknown_option = compiles.iter().find_map(|compile| compile.unknown_option.clone());
    if let Some(reason) = unknown_option.or(compiles.is_empty().then_some(Reason::NoDeviceCompile)) {
        return Ok(Compiled::No(reason));
    }
    for compile in compiles.iter_mut().filter(|_| session.config.exact) {
        compile.cut = Err(Reason::ExactBytes);
    }
    let is_ours = if command.links { needed_by_compilers(&plan.steps) } else { vec![true; plan.steps.len()] };
    let mut steps = Steps::new(session, &plan.steps, &is_ours, &compiles)?;
    match follow(session, &mut steps, &compiles) {
        Err(error) => return error.downcast().map(|Stopped(said)| Compiled::ToAFailure(said)),
        Ok(()) => session.hold(&std::mem::take(&mut plan.warnings)),
    }
    let (files, printed) = steps.finish();
    session.hold(&printed.errors);
    if command.links {
        ensure!(printed.output.is_empty(), "a compile's step has written to standard output");
        let mut is_ours = is_ours.into_iter();
        plan.steps.retain(|_| is_ours.next() != Some(true));
        return Ok(Compiled::UpToTheLink(plan, files));
    }
    session.show_held();
    kiln_process::Printed { errors: Vec::new(), ..printed }.show();
    Ok(Compiled::ToTheEnd(Exit::SUCCESS))
}

/// The error may be [`Stopped`].
fn follow(session: &Session, steps: &mut Steps<'_>, compiles: &[DeviceCompile]) -> Result<()> {
    steps.run_front_ends()?;
    let (mut requests, mut asked) = (Vec::new(), Vec::new());
    for compile in compiles {
        let (id, source) = (&compile.target.id, &compile.source);
        let cut = match &compile.cut {
            Ok(cut) => cut,
            Err(reason) => {
                session.left_compile(id.clone(), source, reason.clone());
                continue;
            }
        };
        let ir = steps.files.read(&cut.ir)?;
        if let Some(reason) = session.exact_kernel_in(&ir) {
            session.left_compile(id.clone(), source, reason);
            steps.leave_to_compiler(compile);
        } else {
            requests.push(cut.request(compile, ir)?);
            asked.push((compile, cut));
        }
    }
    for ((compile, cut), answer) in asked.into_iter().zip(session.compile(&requests)?) {
        match answer.verdict() {
            Verdict::Linked(done) => {
                deliver(&mut steps.files, compile, cut, session.accept_compile(done, &compile.source))?;
                steps.mark_done(compile, cut);
            }
            Verdict::Undone(undone) => {
                session.decline_compile(undone, &compile.source);
                steps.leave_to_compiler(compile);
            }
        }
    }
    steps.run_the_rest()
}

fn deliver(files: &mut Files, compile: &DeviceCompile, cut: &Cut, product: Bytes) -> Result<()> {
    let contents = match cut.outputs.len() {
        1 => vec![product],
        _ => archive::members(Path::new(""), &product)?.into_iter().map(|member| member.data).collect(),
    };
    ensure!(contents.len() == cut.outputs.len(), "the daemon left out an output");
    for (output, data) in cut.outputs.iter().zip(contents) {
        // A packager's words don't show that it needs the file, and a link's report needs its name.
        let held = || Held::File { name: compile.source.clone(), data: data.clone() };
        files.hold(output, held());
        files.write_out(output)?;
        files.hold(output, held());
    }
    Ok(())
}
