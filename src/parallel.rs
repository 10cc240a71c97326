//! For `check`, whose files and snippets do not depend on one another.

use parking_lot::Mutex;

/// `work` for each item, on every core, with the results in the order of the items.
pub fn map<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(items.len());
    let (items, results) = (Mutex::new(items.into_iter().enumerate()), Mutex::new(Vec::new()));
    let drain = || {
        let done: Vec<_> = std::iter::from_fn(|| items.lock().next()).map(|(n, item)| (n, work(item))).collect();
        results.lock().extend(done);
    };
    std::thread::scope(|scope| {
        (1..threads).for_each(|_| drop(scope.spawn(drain)));
        drain();
    });
    let mut results = results.into_inner();
    results.sort_by_key(|(n, _)| *n);
    results.into_iter().map(|(_, result)| result).collect()
}
