//! Places in files, as `check` finds them and reports show them.

use std::fmt;
use std::ops::Range;

use serde::Serialize;

use crate::model::resource::id::Id;

use crate::model::text::printable;

/// Where a finding is, with the little of the file that may be shown beside it.
#[derive(Clone)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: Option<usize>,
    /// The one entry, at its indentation. Nothing else on its line is kept, as that could be a Secret's data.
    pub excerpt: String,
    /// The bytes of the excerpt to underline.
    pub highlight: Range<usize>,
    /// What rendered the object, such as "HelmRelease shop/app". Empty when it was judged as it is written.
    pub rendered_by: Vec<String>,
}

/// Something said about a file, or about a line of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Remark {
    pub file: String,
    /// Zero for the whole file.
    pub line: usize,
    pub message: String,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let file = printable(&self.file);
        match self.line {
            0 => write!(f, "{file}: {}", self.message),
            line => write!(f, "{file}:{line}: {}", self.message),
        }
    }
}

/// A managed Secret, where a file defines it.
#[derive(Serialize)]
pub struct LocatedSecret {
    #[serde(flatten)]
    pub id: Id,
    pub file: String,
    pub line: usize,
    /// How many workloads in the files reference it.
    pub consumers: usize,
}
