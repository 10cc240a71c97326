//! Statistics, and what the kernel says of a process.

use std::time::Instant;

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn quantile(samples: &[f64], q: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * q).round() as usize]
}

pub fn median(samples: &[f64]) -> f64 {
    quantile(samples, 0.5)
}

/// Takes each arm's samples in turn, in an order that is shuffled each time.
pub fn interleave(arms: usize, samples: usize, mut sample: impl FnMut(usize) -> f64) -> Vec<Vec<f64>> {
    let (mut random, mut order, mut all) =
        (fastrand::Rng::with_seed(6), Vec::from_iter(0..arms), vec![Vec::new(); arms]);
    for _ in 0..samples {
        random.shuffle(&mut order);
        order.iter().for_each(|&arm| all[arm].push(sample(arm)));
    }
    all
}

/// `VmRSS` or `VmHWM`, in MiB.
pub fn memory(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with(field))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

/// The seconds that its live threads have run for.
pub fn cpu(pid: u32) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let ran = |thread: std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    };
    threads.filter_map(ran).sum::<f64>() / 1e9
}

pub fn target(what: &str, figure: f64, bound: impl std::ops::RangeBounds<f64> + std::fmt::Debug) {
    println!("  {:<6} {what}: {figure:.2} (target {bound:?})", if bound.contains(&figure) { "met" } else { "MISSED" });
}
