//! The filter that hands calls to the broker, and refuses those that it could not judge. It adds to the base filter.

mod refusals;
mod steps;

use std::collections::BTreeMap;

use libc::{BPF_JEQ, ENOSYS, EPERM, c_long, sock_filter};
use steps::{Steps, if_any_bit, if_on_stack, if_one_of, if_sharing_descriptors, is_same, search};

use super::calls::{self, When};
use super::duties::{Duties, Duty};
use super::forwarder::FORWARDED;
use crate::launch::filter::{NATIVE, choose, fail, finish, if_equal, jump, load, load_argument};
use crate::launch::sys::landlock::HEDGEROW;

/// The newest call that has been considered. A later one could change files in a way that nothing here expects.
const NEWEST_CALL: u32 = 469;

/// The filter that has the listener.
pub fn program(duties: Duties, handover: [u32; 2]) -> Steps {
    let (allow, notify) = (finish(libc::SECCOMP_RET_ALLOW), finish(libc::SECCOMP_RET_USER_NOTIF));
    let mut rules = vec![(libc::SYS_prctl, test(When::Is(0, HEDGEROW.cast_signed()), notify, handover))];
    for trap in calls::all() {
        if duties.has(Duty::Looks) && matches!(trap.when, When::AsksToWrite(_)) {
            rules.push((trap.number, vec![notify]));
        } else if duties.has(trap.duty) {
            rules.push((trap.number, test(trap.when, notify, handover)));
        } else if duties.can_be_forwarded(trap.duty) {
            rules.push((trap.number, choose(5, &[FORWARDED], notify, allow)));
        }
    }
    if duties.has(Duty::Datagrams) {
        rules.push((libc::SYS_clone, if_sharing_descriptors(notify)));
    }
    if !duties.enforces {
        // An inner broker-tier run would pass by another program's Landlock rules, so the broker must know of them.
        let makes_rules = [if_one_of(3, &[HEDGEROW], allow), test(When::Given(1), notify, handover)].concat();
        rules.push((libc::SYS_landlock_create_ruleset, makes_rules));
    }
    assemble(duties, rules)
}

/// The filter of an inner run whose calls the outer filter would let pass. It stops them for the forwarder.
pub fn forwarding(duties: Duties) -> Steps {
    let traps = calls::all().filter(|trap| duties.can_be_forwarded(trap.duty));
    let rules = traps.map(|trap| (trap.number, test(trap.when, finish(libc::SECCOMP_RET_TRACE), [0; 2])));
    // Another tracer could let a stopped call go on unmarked.
    assemble(duties, rules.chain([(libc::SYS_ptrace, vec![fail(EPERM)])]).collect())
}

fn assemble(duties: Duties, rules: Vec<(c_long, Steps)>) -> Steps {
    let allow = || vec![finish(libc::SECCOMP_RET_ALLOW)];
    let small = |number: c_long| u32::try_from(number).expect("call numbers are small");
    let mut from: BTreeMap<u32, Steps> = rules.into_iter().map(|(number, body)| (small(number), body)).collect();
    // A refusal falls through to what the call had before.
    for (number, refusal) in refusals::native(duties) {
        from.entry(small(number)).or_insert_with(allow).splice(..0, refusal);
    }
    if duties.enforces {
        from.insert(NEWEST_CALL + 1, vec![fail(ENOSYS)]);
    }
    let gaps: Vec<_> = from.keys().filter(|&&number| number <= NEWEST_CALL).map(|number| number + 1).collect();
    gaps.into_iter().chain([0]).for_each(|number| _ = from.entry(number).or_insert_with(allow));
    let mut runs: Vec<_> = from.into_iter().collect();
    runs.dedup_by(|later, earlier| is_same(&later.1, &earlier.1));

    let foreign = refusals::foreign(duties);
    [vec![load(4), jump(BPF_JEQ, NATIVE, foreign.len(), 0)], foreign, vec![load(0)], search(&runs)].concat()
}

/// Ends with `notify` for the calls that `when` selects.
fn test(when: When, notify: sock_filter, handover: [u32; 2]) -> Steps {
    let allow = finish(libc::SECCOMP_RET_ALLOW);
    match when {
        When::Always => vec![notify],
        When::Given(index) => choose(index, &[0], allow, notify),
        When::Is(index, value) => choose(index, &[value.cast_unsigned()], notify, allow),
        When::Opens(index) => [if_any_bit(index, libc::O_PATH, allow), vec![notify]].concat(),
        When::AsksToWrite(index) => [if_any_bit(index, libc::W_OK, notify), vec![allow]].concat(),
        When::OnStack(index) => [if_on_stack(index, notify), vec![allow]].concat(),
        When::Looks(flags) => {
            let unless_from_descriptor =
                vec![load_argument(0), jump(BPF_JEQ, libc::AT_FDCWD.cast_unsigned(), 1, 0), allow];
            let walks = if_any_bit(flags, libc::AT_SYMLINK_NOFOLLOW, allow);
            [unless_from_descriptor, if_on_stack(1, notify), walks, vec![notify]].concat()
        }
        When::NotHandover => {
            let second = choose(5, &handover[1..], allow, notify);
            [vec![load_argument(4)], if_equal(handover[0], second), vec![notify]].concat()
        }
    }
}

#[cfg(test)]
mod tests {
    use libc::BPF_JGE;

    use super::*;

    /// Runs a filter as the kernel would, for a native call whose arguments all have one value.
    fn verdict(program: &[sock_filter], number: u32, argument: u32) -> u32 {
        let (mut at, mut loaded) = (0, 0);
        loop {
            let step = program[at];
            let mut branch = |holds: bool| at += usize::from(if holds { step.jt } else { step.jf });
            match u32::from(step.code) {
                libc::BPF_RET => return step.k,
                libc::BPF_ABS => loaded = *[number, NATIVE].get(step.k as usize / 4).unwrap_or(&argument),
                code => match code & !libc::BPF_JMP {
                    BPF_JEQ => branch(loaded == step.k),
                    BPF_JGE => branch(loaded >= step.k),
                    _ => branch(loaded & step.k != 0),
                },
            }
            at += 1;
        }
    }

    #[test]
    fn every_call_in_the_table_reaches_the_broker_and_no_other_does() {
        for bits in 0..16 {
            let [enforces, watches, has_signal_scope, takes_descriptors] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
            let duties = Duties { enforces, watches, has_signal_scope, takes_descriptors };
            let (own, inner) = (program(duties, [0; 2]), forwarding(Duties { enforces: true, ..duties }));
            let special = [libc::SYS_clone, libc::SYS_landlock_create_ruleset];
            for number in (0..600u32).filter(|&number| !special.contains(&i64::from(number))) {
                let duty = calls::all().find(|trap| trap.number == i64::from(number)).map(|trap| trap.duty);
                // Between them, these meet every condition in the table.
                let arguments = [2, 8, libc::SIGCHLD.cast_unsigned(), libc::AT_FDCWD.cast_unsigned()];
                let ends = |program, end| arguments.iter().any(|&argument| verdict(program, number, argument) == end);
                let notifies = ends(&own, libc::SECCOMP_RET_USER_NOTIF);
                let is_openat2 = i64::from(number) == libc::SYS_openat2;
                let is_refused = enforces && is_openat2;
                assert_eq!(notifies, duty.is_some_and(|duty| duties.has(duty)) && !is_refused, "{number} {duties:?}");
                assert_eq!(number > NEWEST_CALL && enforces, number > NEWEST_CALL && ends(&own, fail(ENOSYS).k));
                if duty.is_some_and(|duty| duties.can_be_forwarded(duty) && !duties.has(duty)) {
                    assert_eq!(ends(&inner, libc::SECCOMP_RET_TRACE), !is_openat2, "{number}");
                    assert_eq!(verdict(&own, number, FORWARDED), libc::SECCOMP_RET_USER_NOTIF, "{number}");
                }
            }
        }
    }
}
