//! What each command has to say. These modules only gather the answers of the rest of the model.

pub mod audit;
pub mod explain;
pub mod inventory;
pub mod leftovers;
pub mod monitoring;
pub mod scope;
pub mod wait;
