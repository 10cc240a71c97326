//! What version 0.1.0 (commit 89390ab) made public, and what it stored in clusters. Every later release must keep the
//! first working and read the second whole, so lines are added to the files in `released` and never changed.

mod authority;
mod names;
mod stored;
