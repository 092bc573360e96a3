//! One namespace, watched as time passes.
//!
//! It keeps a bounded history of its signals and fits a new model to that at each step, so limits, bins and states all
//! follow the namespace as it changes, and there is no model to store.

mod history;
mod signals;
#[cfg(test)]
mod tests;

use std::time::Duration;

use half::bf16;
use history::{History, Lessons};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
pub use signals::Reading;

use super::{Error, Model, Rule, Settings, Step, stored::Format};
use crate::domain::{ForecastPolicy, Outlook, RiskState, Stage};

const FORMAT: Format = Format { magic: b"wardkeep signals", what: "a history of signals", limit: 4 << 20 };
/// A reading may be this late with no step counted as missed, since the shortest step is as short as a pass.
const LATENESS: Duration = Duration::from_secs(2);
const FEWEST_STEPS: usize = 2 * ForecastPolicy::STEPS as usize;
/// A probability is shown to this many percent, and moves only when it is nearly that far off.
const GRAIN: f64 = 5.0;
/// A limit that moves by this factor from the stored one is a new habit.
const NEW_HABIT: f64 = 1.5;
/// An unsafe level is no habit before this many steps. Nor is a habit written more often, as a limit may swing.
const HABIT_STEPS: usize = 120;

/// A namespace's history and forecast.
#[derive(Default)]
pub struct Watch {
    step: Duration,
    history: History,
    outlook: Outlook,
    /// The steps since the outlook's state was last borne out.
    calm_steps: u32,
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
    pub fn observe(&mut self, policy: &ForecastPolicy, mut reading: Reading, now: Timestamp) {
        self.follow(policy);
        reading.round(policy);
        self.open.add(reading);
        let after = |time: Timestamp, steps: u32| time.checked_add(policy.step() * steps).unwrap_or(time);
        // The last leader's clock may have been ahead.
        let ends = self.ends.map_or(after(now, 1), |ends| ends.min(after(now, 1)));
        self.ends = Some(ends);
        if now >= ends {
            let missed =
                now.duration_since(ends).unsigned_abs().saturating_sub(LATENESS).div_duration_f64(self.step) as u32;
            self.ends = Some(after(ends, missed.saturating_add(1)));
            self.history.push(missed as usize, std::mem::take(&mut self.open).values());
            (self.stale, self.steps_unstored, self.calm_steps) = (true, self.steps_unstored + 1, self.calm_steps + 1);
        }
        self.stale |= self.is_urgent();
    }

    /// Starts anew at a new horizon.
    fn follow(&mut self, policy: &ForecastPolicy) {
        if self.step != policy.step() {
            *self = Self { step: policy.step(), unstored: !self.history.columns.is_empty(), ..Self::default() };
        }
        if self.history.follow(policy) {
            (self.open.queries, self.judged) = (Vec::new(), None);
        }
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
        if self.history.steps() < FEWEST_STEPS {
            return Ok(());
        }
        let rule = signals::rule(policy, self.history.columns.iter().map(|(_, column)| column.as_slice()));
        let (width, Lessons { mut values, gaps, lost }) = (rule.signals.len(), self.history.lessons(&rule));
        values.extend(self.worsened(&rule, &values[values.len() - width..]).into_iter().flatten());
        let gaps = gaps.into_iter().chain([0]);
        let steps: Vec<_> = values.chunks(width).zip(gaps).map(|(row, gap)| Step { row, gap }).collect();
        let (model, last) = (Model::fit(rule.clone(), &steps, &Settings::default())?, &values[values.len() - width..]);

        let lost = lost.into_iter().map(|signal| rule.signals[signal].name.clone()).collect();
        self.show(self.outlook_of(&model, last), lost);
        let moved = |(signal, stored): (&super::Signal, &f64)| {
            signal.limit.abs().max(stored.abs()) > NEW_HABIT * signal.limit.abs().min(stored.abs())
        };
        let has_new_habit =
            rule.signals.len() != self.stored_limits.len() || rule.signals.iter().zip(&self.stored_limits).any(moved);
        self.unstored |= has_new_habit && self.steps_unstored >= HABIT_STEPS;
        self.judged = Some((rule, last.into()));
        Ok(())
    }

    /// An alarm eases only after a calm horizon, and never to Safe while signals that were unsafe are `lost`.
    fn show(&mut self, mut outlook: Outlook, lost: Vec<String>) {
        let shown = &self.outlook;
        if outlook.state == RiskState::Safe && shown.state != RiskState::Safe && !lost.is_empty() {
            outlook = Outlook { drivers: lost, ..Outlook::default() };
        }
        if shown.state.is_alarm() && outlook.state < shown.state && self.calm_steps < ForecastPolicy::STEPS {
            outlook = match outlook.state {
                RiskState::Unknown => shown.clone(),
                _ => Outlook { state: shown.state, drivers: shown.drivers.clone(), ..outlook },
            };
        } else {
            self.calm_steps = 0;
        }
        self.unstored |= outlook.state != shown.state;
        // A path that alone has changed is not worth a write of the policy's status.
        if (outlook.state, outlook.probability, &outlook.drivers) != (shown.state, shown.probability, &shown.drivers) {
            self.outlook = outlook;
        }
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

    /// Whether the state or a habit has changed since [`Watch::mark_stored`]. Mere passing steps are not worth a write.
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
        let columns = self.history.columns.iter().map(bits).collect();
        let stored = Stored { step: self.step, columns, limits: self.limits(), outlook };
        FORMAT.encode(&stored, &(self.ends, &self.history.gaps))
    }

    /// Goes on from what [`Watch::save`] gave.
    pub fn load(bytes: &[u8]) -> Result<Self, Error> {
        let (Stored { step, columns, limits, outlook }, (ends, mut gaps)): (_, (_, Vec<usize>)) =
            FORMAT.decode(bytes)?;
        let steps = columns.first().map_or(0, |(_, column)| column.len());
        if columns.iter().any(|(_, column)| column.len() != steps) {
            return Err(Error::Damaged);
        }
        gaps.resize(steps, 0);
        let values = |(source, bits): (String, Vec<u16>)| (source, bits.into_iter().map(bf16::from_bits).collect());
        let outlook = serde_json::from_str(&outlook).map_err(|_| Error::Damaged)?;
        let history = History { columns: columns.into_iter().map(values).collect(), gaps };
        Ok(Self { step, history, ends, outlook, stored_limits: limits, stale: true, ..Self::default() })
    }
}
