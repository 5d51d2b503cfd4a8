use std::collections::{HashSet, VecDeque};

use kiln_digest::Digest;

use super::Decision::{Assign, Cancel, Dismiss, Duplicate, Resize};
use super::*;

const START: Duration = Duration::ZERO;
const A: WorkerId = WorkerId(0);
const B: WorkerId = WorkerId(1);

fn toolchain(number: u8) -> ToolchainId {
    ToolchainId(Digest::of(&[number]))
}

fn farm(workers: &[WorkerId], slots: usize) -> Policy {
    let mut policy = Policy::default();
    workers
        .iter()
        .for_each(|&id| policy.join(id, WorkerKind::Farm { slots, toolchains: [toolchain(0)].into() }));
    policy
}

fn submit(policy: &mut Policy, job: u64, client: ClientId, millis: u64) {
    let place = if client.is_local() { Place::Anywhere } else { Place::Farm };
    let estimate = Duration::from_millis(millis);
    policy.submit(JobId(job), JobSpec { client, lane: (toolchain(0), place), estimate });
}

#[test]
fn the_longest_jobs_start_first_and_are_not_sent_far_ahead() {
    let mut policy = farm(&[A, B], 1);
    [1000, 3000, 2000]
        .into_iter()
        .zip(0..)
        .for_each(|(time, job)| submit(&mut policy, job, ClientId(0), time));
    assert_eq!(policy.decide(START), [Assign(JobId(1), A), Assign(JobId(2), B)]);
}

#[test]
fn a_small_link_gets_the_next_slot_from_a_huge_one() {
    let mut policy = farm(&[A], 2);
    (0..100).for_each(|job| submit(&mut policy, job, ClientId(0), 9000));
    policy.decide(START);
    submit(&mut policy, 100, ClientId(2), 1000);
    assert!(policy.finish(JobId(0), A, START));
    assert_eq!(policy.decide(START)[0], Assign(JobId(100), A));
}

fn after_tick(policy: &mut Policy, millis: u64) -> Vec<Decision> {
    policy.tick(Duration::from_millis(millis));
    policy.decide(Duration::from_millis(millis))
}

#[test]
fn a_long_job_goes_to_the_slot_that_is_about_to_come_free_and_returns_if_it_does_not() {
    let mut policy = farm(&[A, B], 1);
    (0..).zip([9000, 4000, 3000, 2000]).for_each(|(job, time)| submit(&mut policy, job, ClientId(0), time));
    policy.decide(START);
    assert_eq!(after_tick(&mut policy, 3250), []);
    assert_eq!(after_tick(&mut policy, 3500), [Assign(JobId(2), B)]);
    assert_eq!(after_tick(&mut policy, 4500), []);
    assert_eq!(after_tick(&mut policy, 4750), [Cancel(JobId(2), B)]);

    // It has its rank again, and a client that has come meanwhile has its turn.
    submit(&mut policy, 4, ClientId(2), 1000);
    assert_eq!(after_tick(&mut policy, 8500), [Assign(JobId(4), A)]);
    policy.finish(JobId(1), B, Duration::from_millis(8600));
    assert_eq!(after_tick(&mut policy, 8600), [Assign(JobId(2), B)]);
}

#[test]
fn a_worker_always_has_its_next_job_whether_estimates_are_right_or_only_ranks() {
    for (estimate, time) in [(10, 10), (3000, 3000), (10_000, 20), (1000, 2000)] {
        let (mut policy, mut held) = (farm(&[A], 1), VecDeque::new());
        (0..20).for_each(|job| submit(&mut policy, job, ClientId(0), estimate));
        for millis in (0..19 * time).step_by(10) {
            if millis > 0 && millis % time == 0 {
                assert!(held.len() == 2 || millis == time, "{estimate} ms for {time} ms, at {millis} ms");
                assert!(policy.finish(held.pop_front().unwrap(), A, Duration::from_millis(millis)));
            }
            for decision in after_tick(&mut policy, millis) {
                match decision {
                    Assign(job, _) => held.push_back(job),
                    _ => drop(held.pop_back()),
                }
            }
        }
    }
}

#[test]
fn an_idle_worker_takes_over_the_longest_spare_and_a_late_loss_costs_no_rest() {
    let (mut policy, idle) = (farm(&[A, B], 1), WorkerId(2));
    (0..2).for_each(|job| submit(&mut policy, job, ClientId(0), 10));
    submit(&mut policy, 2, ClientId(0), 5);
    policy.decide(START);
    submit(&mut policy, 3, ClientId(0), 9000);
    assert_eq!(policy.decide(START), [Assign(JobId(3), B)]);
    policy.join(idle, WorkerKind::Farm { slots: 1, toolchains: [toolchain(0)].into() });
    assert_eq!(policy.decide(START), [Cancel(JobId(3), B), Assign(JobId(3), idle)]);

    assert!(!policy.lose(JobId(3), B, START) && policy.finish(JobId(1), B, START));
    assert_eq!(policy.decide(START), [Cancel(JobId(2), A), Assign(JobId(2), B)]);
}

#[test]
fn an_idle_worker_takes_over_a_spare_job() {
    let mut policy = farm(&[A, B], 1);
    (0..3).for_each(|job| submit(&mut policy, job, ClientId(0), 10));
    assert_eq!(policy.decide(START)[2], Assign(JobId(2), A));
    policy.finish(JobId(1), B, START);
    assert_eq!(policy.decide(START), [Cancel(JobId(2), A), Assign(JobId(2), B)]);
}

#[test]
fn a_straggler_is_raced_once_and_the_late_answer_ignored() {
    let mut policy = farm(&[A, B, WorkerId(2)], 1);
    submit(&mut policy, 0, ClientId(0), 1000);
    policy.decide(START);
    for (seconds, expected) in [(7, &[][..]), (9, &[Duplicate(JobId(0), B)]), (99, &[])] {
        policy.tick(Duration::from_secs(seconds));
        assert_eq!(policy.decide(Duration::from_secs(seconds)), expected);
    }
    assert!(policy.finish(JobId(0), B, START) && !policy.finish(JobId(0), A, START));
    assert_eq!(policy.decide(START), [Cancel(JobId(0), A)]);
}

#[test]
fn a_twin_that_gives_up_leaves_the_first_run_alone() {
    let (mut policy, late) = (farm(&[A, B], 1), Duration::from_secs(99));
    submit(&mut policy, 0, ClientId(0), 1000);
    policy.decide(START);
    policy.tick(late);
    assert_eq!(policy.decide(late), [Duplicate(JobId(0), B)]);
    assert!(!policy.give_up(JobId(0), B, late));
    policy.tick(late);
    assert_eq!(policy.decide(late), []);
    assert!(policy.finish(JobId(0), A, late));
}

#[test]
fn a_worker_that_keeps_losing_jobs_rests_longer_if_another_can_serve() {
    for (workers, expected) in [(&[A, B][..], &[0, 1, 9, 69][..]), (&[B], &[0, 1, 2, 3])] {
        let mut policy = farm(workers, 1);
        (0..10).for_each(|job| submit(&mut policy, job, ClientId(0), 1_000_000));
        let loses_a_job = |&second: &u64| {
            let now = Duration::from_secs(second);
            policy
                .decide(now)
                .into_iter()
                .any(|order| matches!(order, Assign(job, B) if policy.lose(job, B, now)))
        };
        assert_eq!((0..100).filter(loses_a_job).take(4).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_draining_worker_returns_its_spares_and_finishes_the_rest() {
    let mut policy = farm(&[A], 1);
    (0..2).for_each(|job| submit(&mut policy, job, ClientId(0), 10));
    policy.decide(START);
    policy.drain(A, START);
    assert_eq!((policy.decide(START), policy.waiting()), (vec![Cancel(JobId(1), A)], 1));
    policy.finish(JobId(0), A, START);
    assert_eq!(policy.decide(START), [Dismiss(A)]);
}

#[test]
fn a_lost_job_goes_elsewhere_and_a_stranded_one_is_given_up() {
    let mut policy = farm(&[A, B], 1);
    submit(&mut policy, 0, ClientId(0), 1000);
    policy.decide(START);
    assert!(policy.lose(JobId(0), A, START));
    submit(&mut policy, 1, ClientId(0), 1000);
    assert_eq!(policy.decide(START), [Assign(JobId(1), B)]);

    let later = GRACE * 10;
    assert_eq!((policy.leave(A, later), policy.leave(B, later)), (vec![], vec![JobId(1)]));
    submit(&mut policy, 2, ClientId(0), 1000);
    assert!(!policy.farm_may_serve(toolchain(1), later));
    assert_eq!((policy.tick(later), policy.tick(later + GRACE)), (vec![], vec![JobId(2)]));
}

#[test]
fn the_local_worker_serves_local_clients_within_their_slots() {
    let mut policy = Policy::default();
    policy.join(A, WorkerKind::Local);
    let (narrow, wide) = (ClientId::new(0, true), ClientId::new(1, true));
    policy.connect(narrow, Some(Share { jobs: 8, slots: 1 }));
    policy.connect(wide, Some(Share { jobs: 8, slots: 2 }));
    (0..5).for_each(|job| submit(&mut policy, job, narrow, 10));
    submit(&mut policy, 5, ClientId::new(2, false), 10);
    assert_eq!(policy.decide(START), [Resize(A, 3), Assign(JobId(0), A)]);
}

/// Whatever happens, every job ends exactly once and nothing is left behind.
#[test]
fn random_events_lose_no_job() {
    for seed in 0..50 {
        let (mut random, mut policy) = (fastrand::Rng::with_seed(seed), Policy::default());
        let (mut open, mut sent) = (HashSet::new(), Vec::new());
        for step in 0..1000 {
            let (now, worker) = (Duration::from_millis(step * 200), WorkerId(random.u64(..4)));
            let answer = (!sent.is_empty()).then(|| random.usize(..sent.len()));
            let ended = match (if step < 300 { random.u8(..12) } else { random.u8(8..12) }, answer) {
                (0..4, _) => {
                    submit(&mut policy, step, ClientId(random.u64(..3) * 2), random.u64(..1000));
                    open.insert(JobId(step));
                    vec![]
                }
                (4, _) => policy.leave(worker, now),
                (5, _) if random.bool() => {
                    policy.drain(worker, now);
                    vec![]
                }
                (6, Some(index)) => {
                    let (job, worker) = sent.swap_remove(index);
                    Vec::from_iter(policy.lose(job, worker, now).then_some(job))
                }
                (8, _) if !policy.workers.contains_key(&worker) => {
                    policy.join(worker, WorkerKind::Farm { slots: 2, toolchains: [toolchain(0)].into() });
                    vec![]
                }
                (10.., Some(index)) => {
                    let (job, worker) = sent.swap_remove(index);
                    Vec::from_iter(policy.finish(job, worker, now).then_some(job))
                }
                _ => policy.tick(now),
            };
            assert!(ended.iter().all(|job| open.remove(job)), "seed {seed}");
            sent.extend(policy.decide(now).into_iter().filter_map(|decision| match decision {
                Assign(job, worker) | Duplicate(job, worker) => Some((job, worker)),
                _ => None,
            }));
        }
        assert!(open.is_empty() && policy.jobs.is_empty() && policy.queue.clients.is_empty(), "seed {seed}");
    }
}

const USER: ClientId = ClientId(1);

/// `A` is the local worker, with one slot, and `B` a guest that has the toolchain.
fn with_guest(slots: usize) -> Policy {
    let mut policy = Policy::default();
    policy.join(A, WorkerKind::Local);
    policy.join(B, WorkerKind::Guest { slots });
    policy.set_guest_toolchains(B, [toolchain(0)].into());
    policy.decide(START);
    policy
}

#[test]
fn a_guest_serves_only_its_user_and_only_with_a_proven_toolchain() {
    let (mut policy, later) = (with_guest(4), GRACE * 10);
    submit(&mut policy, 0, ClientId(0), 1000);
    policy.set_guest_toolchains(B, HashSet::new());
    (1..3).for_each(|job| submit(&mut policy, job, USER, 1000));
    assert_eq!(policy.decide(START), [Assign(JobId(1), A)]);
    policy.set_guest_toolchains(B, [toolchain(0)].into());
    assert_eq!(policy.decide(START), [Assign(JobId(2), B)]);
    policy.drain(B, later);
    assert!(!policy.farm_may_serve(toolchain(0), later));
}

#[test]
fn no_guest_has_the_last_word_on_a_job_that_it_fails() {
    let (mut policy, second) = (with_guest(1), Duration::from_secs(1));
    (0..2).for_each(|job| submit(&mut policy, job, USER, 1_000_000));
    assert_eq!(policy.decide(START), [Assign(JobId(0), A), Assign(JobId(1), B)]);
    assert!(!policy.lose(JobId(1), B, START));
    assert_eq!(policy.decide(second), [Assign(JobId(1), B)]);
    assert!(!policy.lose(JobId(1), B, second));
    submit(&mut policy, 2, USER, 1000);
    assert_eq!(policy.decide(second * 99), [Assign(JobId(2), B)]);
    assert!(!policy.give_up(JobId(2), B, second * 99));
    assert_eq!((policy.decide(second * 99), policy.count_taken_back()), (vec![], 3));

    policy.finish(JobId(0), A, second * 99);
    assert_eq!(policy.decide(second * 99), [Assign(JobId(1), A)]);
    assert!(policy.give_up(JobId(1), A, second * 99));
}

#[test]
fn the_backlog_rests_on_times_that_were_seen() {
    let (mut policy, second) = (Policy::default(), Duration::from_secs(1));
    policy.join(A, WorkerKind::Local);
    (0..1001).for_each(|job| submit(&mut policy, job, USER, 10_000));
    policy.decide(START);
    let work = |policy: &Policy, now| policy.backlog(|_| true, now).work.as_secs_f64().round();
    assert_eq!([START, second].map(|now| work(&policy, now)), [0.0, 1000.0]);
    policy.finish(JobId(0), A, second / 100);
    assert_eq!(work(&policy, second / 100), 10.0);
    assert_eq!(policy.backlog(|_| false, second).jobs, 0);
}
