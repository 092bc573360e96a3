//! One namespace, watched as time passes.
//!
//! It keeps a bounded history of its signals and fits a new model to that at each step, so limits, bins and states all
//! follow the namespace as it changes, and there is no model to store.

mod signals;
#[cfg(test)]
mod tests;

use std::time::Duration;

use half::bf16;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
pub use signals::Reading;

use super::{Error, Model, Rule, Settings, Step, stored::Format};
use crate::domain::{ForecastPolicy, Outlook, RiskState, Stage};

const FORMAT: Format = Format { magic: b"wardkeep signals", version: 1, what: "a history of signals" };
/// A day, at the default horizon.
const KEPT_STEPS: usize = 2880;
const FEWEST_STEPS: usize = 2 * ForecastPolicy::STEPS as usize;
/// A probability is shown to this many percent, and moves only when it is nearly that far off.
const GRAIN: f64 = 5.0;
/// A limit that moves by this factor from the stored one is a new habit.
const NEW_HABIT: f64 = 1.5;
/// A new habit waits for this many steps since the last write, as a limit may swing between two values.
const HABIT_STEPS: usize = 120;

/// A namespace's history and forecast.
#[derive(Default)]
pub struct Watch {
    step: Duration,
    /// Each signal's source and values, the oldest first.
    columns: Vec<(String, Vec<bf16>)>,
    outlook: Outlook,
    /// The step in progress, and when it ends.
    open: Reading,
    ends: Option<Timestamp>,
    /// The rule of the last fit, and the row that it ended with.
    judged: Option<(Rule, Vec<f64>)>,
    stale: bool,
    stored_limits: Vec<f64>,
    steps_unstored: usize,
    unstored: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    step: Duration,
    columns: Vec<(String, Vec<u16>)>,
    limits: Vec<f64>,
    /// As JSON, since its form in the API leaves out empty fields.
    outlook: String,
}

impl Watch {
    /// Takes in what was seen since the last call.
    pub fn observe(&mut self, policy: &ForecastPolicy, reading: Reading, now: Timestamp) {
        self.follow(policy);
        self.open.add(reading);
        let after = |time: Timestamp| time.checked_add(self.step).unwrap_or(time);
        let ends = *self.ends.get_or_insert(after(now));
        if now >= ends {
            self.ends = Some(after(if now < after(ends) { ends } else { now }));
            for ((_, column), value) in self.columns.iter_mut().zip(std::mem::take(&mut self.open).values()) {
                column.drain(..column.len().saturating_sub(KEPT_STEPS - 1));
                column.push(value);
            }
            (self.stale, self.steps_unstored) = (true, self.steps_unstored + 1);
        }
        self.stale |= self.is_urgent();
    }

    /// Starts anew at a new horizon, and gives each new query an empty history.
    fn follow(&mut self, policy: &ForecastPolicy) {
        if self.step != policy.step() {
            *self = Self { step: policy.step(), unstored: !self.columns.is_empty(), ..Self::default() };
        }
        if !signals::sources(policy).eq(self.columns.iter().map(|(source, _)| source)) {
            let column = |source: &str| match self.columns.iter().find(|(known, _)| known == source) {
                Some(known) => known.clone(),
                None => (source.into(), vec![bf16::NAN; self.steps()]),
            };
            self.columns = signals::sources(policy).map(column).collect();
            (self.open.queries, self.judged) = (Vec::new(), None);
        }
    }

    fn steps(&self) -> usize {
        self.columns.first().map_or(0, |(_, column)| column.len())
    }

    /// Whether [`Watch::assess`] has something new to go on.
    pub fn is_stale(&self) -> bool {
        self.stale
    }

    /// Whether a signal has turned unsafe since the last forecast.
    pub fn is_urgent(&self) -> bool {
        self.judged.as_ref().is_some_and(|(rule, last)| self.worsened(rule, last).is_some())
    }

    /// The step in progress laid over `last`, if it has an unsafe signal that `last` has not. So a forecast rises at
    /// once, and falls only when a whole step has been calmer.
    fn worsened(&self, rule: &Rule, last: &[f64]) -> Option<Vec<f64>> {
        let open = self.open.values().map(f64::from).chain(std::iter::repeat(f64::NAN));
        let row: Vec<f64> = last.iter().zip(open).map(|(last, open)| last.max(open)).collect();
        (rule.risk(&row) > rule.risk(last)).then_some(row)
    }

    /// Forecasts anew, under the `policy` that was last observed.
    pub fn assess(&mut self, policy: &ForecastPolicy) -> Result<(), Error> {
        self.stale = false;
        if self.steps() < FEWEST_STEPS {
            return Ok(());
        }
        let rule = signals::rule(policy, self.columns.iter().map(|(_, column)| column.as_slice()));
        let (width, columns) = (rule.signals.len(), &self.columns);
        let values = (0..self.steps()).flat_map(|step| columns.iter().map(move |(_, column)| f64::from(column[step])));
        let mut values: Vec<f64> = values.collect();
        values.extend(self.worsened(&rule, &values[values.len() - width..]).into_iter().flatten());
        let steps: Vec<_> = values.chunks(width).map(|row| Step { row, gap: 0 }).collect();
        let (model, last) = (Model::fit(rule.clone(), &steps, &Settings::default())?, &values[values.len() - width..]);

        let outlook = self.outlook_of(&model, last);
        if (outlook.state, outlook.probability, &outlook.drivers)
            != (self.outlook.state, self.outlook.probability, &self.outlook.drivers)
        {
            (self.outlook, self.unstored) = (outlook, true);
        }
        let moved = |(signal, stored): (&super::Signal, &f64)| {
            signal.limit.abs().max(stored.abs()) > NEW_HABIT * signal.limit.abs().min(stored.abs())
        };
        let has_new_habit =
            rule.signals.len() != self.stored_limits.len() || rule.signals.iter().zip(&self.stored_limits).any(moved);
        self.unstored |= has_new_habit && self.steps_unstored >= HABIT_STEPS;
        self.judged = Some((rule, last.into()));
        Ok(())
    }

    fn outlook_of(&self, model: &Model, last: &[f64]) -> Outlook {
        let (tree, rule) = (model.tree(ForecastPolicy::STEPS as usize), model.rule());
        let percent = 100.0 * tree.probability;
        let shown = self.outlook.probability.filter(|&shown| (f64::from(shown) - percent).abs() < 0.8 * GRAIN);
        let probability = shown.unwrap_or((GRAIN * (percent / GRAIN).round()) as i32);
        let state = match (rule.is_risky(last), probability) {
            (true, _) => RiskState::Risky,
            (false, 50..) => RiskState::AtRisk,
            (false, 0) => return Outlook { state: RiskState::Safe, probability: Some(0), ..Outlook::default() },
            (false, _) => RiskState::Safe,
        };
        let names = |mut signals: Vec<usize>| {
            signals.sort_by(|&a, &b| rule.signals[b].weight.total_cmp(&rule.signals[a].weight).then(a.cmp(&b)));
            signals.into_iter().map(|signal| rule.signals[signal].name.clone()).collect::<Vec<_>>()
        };
        let present = names(rule.unsafe_in(last).collect());
        let expected = model.drivers(&tree).into_iter().filter(|(_, share)| *share >= 0.5).map(|(signal, _)| signal);
        let drivers = if present.is_empty() { names(expected.collect()) } else { present.clone() };

        let mut path = vec![Stage { after_seconds: 0, unsafe_signals: present }];
        for (&state, ahead) in tree.path.iter().zip(0..).skip(1) {
            let unsafe_signals = names(model.states()[state].raised.clone());
            if ahead as usize + 1 == tree.path.len()
                || path.last().is_some_and(|it| it.unsafe_signals != unsafe_signals)
            {
                path.push(Stage { after_seconds: (self.step * ahead).as_secs() as i32, unsafe_signals });
            }
        }
        Outlook { state, probability: Some(probability), drivers, path }
    }

    /// The latest forecast.
    pub fn outlook(&self) -> &Outlook {
        &self.outlook
    }

    /// Whether the forecast or a habit has changed since [`Watch::mark_stored`]. Mere passing steps are not worth a
    /// write: losing them changes no forecast by more than is shown.
    pub fn is_worth_storing(&self) -> bool {
        self.unstored
    }

    /// Notes that what [`Watch::save`] gives is now stored.
    pub fn mark_stored(&mut self) {
        (self.stored_limits, self.steps_unstored, self.unstored) = (self.limits(), 0, false);
    }

    fn limits(&self) -> Vec<f64> {
        let of_rule = |(rule, _): &(Rule, _)| rule.signals.iter().map(|signal| signal.limit).collect();
        self.judged.as_ref().map_or_else(|| self.stored_limits.clone(), of_rule)
    }

    /// The history and the forecast.
    pub fn save(&self) -> Vec<u8> {
        let bits =
            |(source, column): &(String, Vec<bf16>)| (source.clone(), column.iter().map(|it| it.to_bits()).collect());
        let outlook = serde_json::to_string(&self.outlook).expect("an outlook is plain data");
        FORMAT.encode(&Stored {
            step: self.step,
            columns: self.columns.iter().map(bits).collect(),
            limits: self.limits(),
            outlook,
        })
    }

    /// Goes on from what [`Watch::save`] gave.
    pub fn load(bytes: &[u8]) -> Result<Self, Error> {
        let Stored { step, columns, limits, outlook } = FORMAT.decode(bytes)?;
        let values = |(source, bits): (String, Vec<u16>)| (source, bits.into_iter().map(bf16::from_bits).collect());
        let outlook = serde_json::from_str(&outlook).map_err(|_| Error::Damaged)?;
        let columns = columns.into_iter().map(values).collect();
        Ok(Self { step, columns, outlook, stored_limits: limits, stale: true, ..Self::default() })
    }
}
