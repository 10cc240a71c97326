//! What the builds of version 0.1.0 (commits 89390ab to facc524) made public, and what they stored in clusters. Every
//! later release must keep the first working and read the second whole, so lines are added to the files in `released`
//! and never changed.

mod authority;
mod names;
mod stored;
