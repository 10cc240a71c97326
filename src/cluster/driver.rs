//! The order of one round's reads and writes. `serve`, the commands and the simulation each supply the means.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::resource::id::Id;
use crate::model::restart::attempt::{self, Answer, Attempts};
use crate::model::restart::round::{Live, Played, Round};

/// What one read shows may call for another: first the rollouts, then who is next. So many settle a round.
const MAX_READS: usize = 4;

pub trait Driver {
    type Error;

    /// From the index as it is now.
    fn decide(&self, attempts: &Attempts, live: &Live) -> Round;

    async fn read(&mut self, wanted: &BTreeMap<Id, Vec<Arc<str>>>) -> Live;

    /// It fails if another process has taken over.
    async fn store(&mut self, attempts: &Attempts) -> Result<(), Self::Error>;

    /// Forces the round's syncs, and gives an answer for each of its restarts.
    async fn carry_out(&mut self, round: &Round) -> Vec<Answer>;
}

/// Attempts are stored before they are made, so that they hold their slots through a crash in between.
pub async fn play<D: Driver>(driver: &mut D, before: &Attempts) -> Result<Played, D::Error> {
    let mut live = Live::new();
    let mut round = driver.decide(before, &live);
    for _ in 0..MAX_READS {
        if !round.to_read.is_empty() {
            live.extend(driver.read(&round.to_read).await);
            round = driver.decide(before, &live);
        }
    }
    if round.attempts != *before || !round.to_restart.is_empty() || !round.to_force.is_empty() {
        driver.store(&round.attempts).await?;
    }
    let restarted = round.to_restart.iter().map(|(observed, _)| observed.subject.id().clone());
    let answers = BTreeMap::from_iter(Vec::from_iter(restarted).into_iter().zip(driver.carry_out(&round).await));
    let stored = round.attempts.clone();
    for (id, answer) in &answers {
        attempt::note_answer(&mut round.attempts, before, id, answer);
    }
    if round.attempts != stored {
        driver.store(&round.attempts).await?;
    }
    Ok(Played { round, live, answers })
}

#[cfg(test)]
mod simulation;
