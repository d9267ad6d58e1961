//! Pieces of a filter that know nothing of the broker.

use libc::{BPF_JEQ, BPF_JGE, BPF_JSET, sock_filter};

use crate::launch::filter::{finish, if_equal, jump, load, load_argument};

/// How many runs of call numbers are tried one by one. More would overflow a jump.
const GROUP: usize = 12;

pub type Steps = Vec<sock_filter>;

/// Goes to the body of the last run that starts at or before the loaded number. At each launch the kernel compiles
/// every step and tries every call number, so the search has two levels, and each group holds a body only once.
pub fn search(runs: &[(u32, Steps)]) -> Steps {
    let (group, rest) = runs.split_at(runs.len().min(GROUP));
    let mut bodies: Vec<&Steps> = Vec::new();
    let mut offsets = Vec::new();
    // The last run's body comes first, where the tests fall through.
    for (_, body) in group.iter().rev() {
        let index = bodies.iter().position(|known| is_same(known, body)).unwrap_or_else(|| {
            bodies.push(body);
            bodies.len() - 1
        });
        offsets.insert(0, bodies[..index].iter().map(|body| body.len()).sum::<usize>());
    }
    let ends = group[1..].iter().enumerate();
    let mut steps: Steps = ends.map(|(at, run)| jump(BPF_JGE, run.0, 0, group.len() - 2 - at + offsets[at])).collect();
    steps.extend(bodies.into_iter().flatten());
    match rest.first() {
        Some((next, _)) => [vec![jump(BPF_JGE, *next, steps.len(), 0)], steps, search(rest)].concat(),
        None => steps,
    }
}

pub fn is_same(left: &[sock_filter], right: &[sock_filter]) -> bool {
    let fields = |step: &sock_filter| (step.code, step.jt, step.jf, step.k);
    left.iter().map(fields).eq(right.iter().map(fields))
}

/// Ends with `result` for a `clone` that makes two processes with one table of descriptors.
pub fn if_sharing_descriptors(result: sock_filter) -> Steps {
    let has = |flag: i32, if_so, if_not| jump(BPF_JSET, flag.cast_unsigned(), if_so, if_not);
    let allow = finish(libc::SECCOMP_RET_ALLOW);
    vec![load_argument(0), has(libc::CLONE_THREAD, 2, 0), has(libc::CLONE_FILES, 0, 1), result, allow]
}

pub fn if_any_bit(argument: u32, bits: i32, result: sock_filter) -> Steps {
    vec![load_argument(argument), jump(BPF_JSET, bits.cast_unsigned(), 0, 1), result]
}

pub fn if_one_of(argument: u32, values: &[u32], result: sock_filter) -> Steps {
    let tests = values.iter().flat_map(|&value| if_equal(value, vec![result]));
    [load_argument(argument)].into_iter().chain(tests).collect()
}

/// Ends with `result` unless all 64 bits of an argument are zero.
pub fn unless_null(argument: u32, result: sock_filter) -> Steps {
    let high_half = load(16 + 8 * argument + 4);
    vec![load_argument(argument), jump(BPF_JEQ, 0, 0, 2), high_half, jump(BPF_JEQ, 0, 1, 0), result]
}

/// Ends with `result` if an argument points into a process's first stack, which lies above all else that it maps.
pub fn if_on_stack(argument: u32, result: sock_filter) -> Steps {
    // Every such stack starts within 16 GiB of this process's own, which are four steps of the high half.
    let own = u32::try_from((&raw const argument).addr() as u64 >> 32).unwrap_or(u32::MAX);
    vec![load(16 + 8 * argument + 4), jump(BPF_JGE, own.saturating_sub(5), 0, 1), result]
}
