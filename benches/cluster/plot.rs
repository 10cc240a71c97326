//! The latency plot, as SVG.

/// Each bar is a name, a median and a 99th percentile.
pub fn draw(bars: &[(&str, f64, f64)]) -> String {
    let scale = 380.0 / bars.iter().map(|bar| bar.2).fold(0.0, f64::max);
    let row = |(n, (name, median, p99)): (usize, &(&str, f64, f64))| {
        let (y, colour) = (44 + 30 * n, if name.contains("shipped") { "#1f6feb" } else { "#8b949e" });
        format!(
            r#"<text x="250" y="{0}" text-anchor="end">{name}</text><rect x="260" y="{1}" width="{2:.0}" height="2" fill="{colour}"/><rect x="260" y="{y}" width="{3:.0}" height="20" fill="{colour}"/><text x="{4:.0}" y="{0}">{median:.1} / {p99:.1}</text>
"#,
            y + 15,
            y + 9,
            p99 * scale,
            median * scale,
            268.0 + p99 * scale
        )
    };
    let title = "Dry-run create of a 5 KB Deployment: median (bar) / 99th percentile (line), in ms";
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/><text x="12" y="24" font-weight="bold">{title}</text>
{}</svg>
"#,
        54 + 30 * bars.len(),
        bars.iter().enumerate().map(row).collect::<String>()
    )
}
