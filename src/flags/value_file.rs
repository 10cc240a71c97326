//! A file that holds a secret value.

use std::io::Read;
use std::path::Path;

/// No Secret can be larger.
pub const MAX_BYTES: usize = 1 << 20;
pub const STDIN: &str = "-";

/// It stops one byte past the limit.
pub fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let input: Box<dyn Read> =
        if path == Path::new(STDIN) { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
