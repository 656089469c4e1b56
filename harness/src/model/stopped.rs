//! Why an engine ran no further round.

use std::fmt::{self, Display};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stopped {
    RanExactRounds,
    RanUsualRounds,
    Failed,
    /// Every schedule within the bounds was tried, and nothing else was left to vary.
    Enumerated,
    // These three are guesses that more rounds would not pay.
    SharesNothing,
    NothingNew,
    LeftToExplore,

    BudgetSpent,
    /// The clock ended it, since its rounds took far longer than their price.
    Backstop,
    OutOfTime,
    TimedOut,
    CannotGoOn,
    /// Also while it runs, in case the check is interrupted.
    EndedEarly,

    ModelFailed,
    ModelLimit,
    ModelSearched {
        preemption_bound: Option<usize>,
    },
}

impl Stopped {
    /// No budget or limit cut the search short. Only for a model does that mean that every execution was tried.
    pub fn is_complete(self) -> bool {
        match self {
            Self::RanExactRounds | Self::RanUsualRounds | Self::Failed | Self::Enumerated => true,
            Self::SharesNothing | Self::NothingNew | Self::LeftToExplore => true,
            Self::ModelSearched { preemption_bound } => preemption_bound.is_none(),
            Self::BudgetSpent | Self::OutOfTime | Self::TimedOut | Self::CannotGoOn | Self::EndedEarly => false,
            Self::Backstop | Self::ModelFailed | Self::ModelLimit => false,
        }
    }
}

impl Display for Stopped {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::RanExactRounds => "it ran the rounds that were asked for",
            Self::RanUsualRounds => "it ran its usual number of rounds",
            Self::Failed => "the test failed, and no other failure turned up",
            Self::Enumerated => "it tried every schedule within its bounds",
            Self::Backstop => "its rounds took the whole budget on the clock",
            Self::SharesNothing => "the test shares nothing",
            Self::NothingNew => "no new interleaving turned up",
            Self::LeftToExplore => "`explore` met nothing new, and no code that it cannot see",
            Self::BudgetSpent => "the budget was spent",
            Self::OutOfTime => super::OUT_OF_TIME,
            Self::TimedOut => "a round timed out",
            Self::CannotGoOn => "every further round would fail in the same way",
            Self::EndedEarly => "the check ended early",
            Self::ModelFailed => "the model failed",
            Self::ModelLimit => "it met one of loom's limits",
            Self::ModelSearched { preemption_bound: None } => "it searched every execution",
            Self::ModelSearched { preemption_bound: Some(1) } => {
                "it searched every execution with at most 1 preemption"
            }
            Self::ModelSearched { preemption_bound: Some(bound) } => {
                return write!(out, "it searched every execution with at most {bound} preemptions");
            }
        })
    }
}
