//! The calls of libc behind `process`.

use std::{mem, ptr};

/// A thread inherits the mask, so one that `f` starts has it from its first instruction.
pub(super) fn with_signals_blocked<R>(f: impl FnOnce() -> R) -> R {
    // SAFETY: each call is given valid sets.
    let before = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        // These report the thread's own faults, such as an overflow of its stack.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSYS] {
            libc::sigdelset(&mut all, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        before
    };
    let result = f();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    result
}

pub(crate) fn unblock_signal(signal: libc::c_int) {
    // SAFETY: each call is given a valid set.
    unsafe {
        let mut one = mem::zeroed();
        libc::sigemptyset(&mut one);
        libc::sigaddset(&mut one, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &one, ptr::null_mut());
    }
}

/// Gives this thread the CPUs of the process's first one.
pub(super) fn use_all_cpus() {
    #[cfg(target_os = "linux")]
    // SAFETY: zeros are an empty set, and each call gets its true size.
    unsafe {
        // Room for 8,192, the kernel's most.
        let mut cpus: [libc::cpu_set_t; 8] = mem::zeroed();
        if libc::sched_getaffinity(libc::getpid(), size_of_val(&cpus), cpus.as_mut_ptr()) == 0 {
            libc::sched_setaffinity(0, size_of_val(&cpus), cpus.as_ptr());
        }
    }
}

/// Has `f` called as the process exits, or as this library is unloaded.
pub(crate) fn at_exit(f: extern "C" fn()) {
    // SAFETY: it is a safe function, and a panic cannot leave it.
    unsafe { libc::atexit(f) };
}

/// Gives the heap's free pages back to the system. glibc keeps them in the arena of the thread that allocated them.
pub(crate) fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: any thread may call it at any time.
    unsafe {
        libc::malloc_trim(0)
    };
}
