//! Holds back the signals that end a process while there are temporary files to remove.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock, OnceLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::{flag, low_level};

static ENDS_AT_ONCE: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| Arc::new(AtomicBool::new(true)));
/// The signal that came, or zero.
static PENDING: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// Runs `work` to its end. If a signal came meanwhile, the process then ends as that signal would have ended it.
pub fn hold_back<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    static REGISTERED: OnceLock<()> = OnceLock::new();
    if REGISTERED.set(()).is_ok() {
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
            flag::register_conditional_default(signal, ENDS_AT_ONCE.clone())?;
            flag::register_usize(signal, PENDING.clone(), signal as usize)?;
        }
    }
    ENDS_AT_ONCE.store(false, SeqCst);
    let result = work();
    ENDS_AT_ONCE.store(true, SeqCst);
    if is_pending() {
        low_level::emulate_default_handler(PENDING.load(SeqCst) as i32)?;
    }
    result
}

/// Long work asks this, and cuts itself short.
pub fn is_pending() -> bool {
    PENDING.load(SeqCst) != 0
}
