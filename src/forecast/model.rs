//! A forecaster for one series: bins, abstract states, the solved process, and the transitions that it keeps learning.

use serde::{Deserialize, Serialize};

use super::{
    Action, Error, Mdp, Rule, Settings, Source, State, Tree, chain::Chain, chain::Origin, mdp, memory::Memory,
    states::States, stored::Format,
};

/// The paper's γ.
pub const DISCOUNT: f64 = 0.1;
const FORMAT: Format = Format { magic: b"wardkeep forecast", what: "a model from `forecast fit`", limit: 256 << 20 };
/// A safe state that was never left is assumed to turn risky this often: with nothing unsafe, and at the threshold.
const PRIOR: [f64; 2] = [0.002, 0.06];
/// No state is assumed to stay risky more surely than this.
const SUREST_PRIOR: f64 = 0.9;
/// Safe states are grouped by how many of these parts of the threshold their risk has reached.
const GRADES: f64 = 3.0;

/// One step of a series.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    /// A value for each of the rule's signals, NaN where there is none.
    pub row: &'a [f64],
    /// How many steps are missing before it.
    pub gap: usize,
}

/// A fitted forecaster, and where in its series it stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    rule: Rule,
    states: States,
    policy: Vec<Action>,
    chain: Chain,
    memory: Memory,
    bins: Vec<u8>,
    /// The latest row's state.
    at: usize,
    /// Whether the next row is known to follow that one.
    #[serde(skip)]
    joined: bool,
}

impl Model {
    /// Fits `steps`, and stands at the last.
    pub fn fit(rule: Rule, steps: &[Step], settings: &Settings) -> Result<Self, Error> {
        if !rule.is_risky(&rule.example(true)) {
            return Err(Error::NeverRisky);
        }
        let rows: Vec<_> = steps.iter().map(|step| step.row).collect();
        let (states, visits) = States::fit(&rule, &rows, settings);
        let members: Vec<_> = states.all.iter().map(|state| state.members).collect();
        let moves = (1..steps.len()).filter(|&it| steps[it].gap == 0).map(|it| (visits[it - 1], visits[it]));
        let policy = settings.solver.solve(&Mdp::new(&members, rule.total_weight(), moves), DISCOUNT).policy;
        let origins = (0..policy.len()).map(|state| origin(&rule, &states.all, &policy, state));
        let chain = Chain::new(origins.collect::<Option<_>>().ok_or(Error::OneAction)?);
        let bins = vec![0; rule.signals.len()];
        let mut model = Self { rule, states, policy, chain, memory: Memory::default(), bins, at: 0, joined: false };
        for (step, state) in steps.iter().zip(visits) {
            model.rule.bin(step.row, &mut model.bins);
            model.enter(state, step.gap);
        }
        Ok(model)
    }

    /// Moves on to `step`, and learns from the move.
    pub fn observe(&mut self, step: Step) {
        self.rule.bin(step.row, &mut self.bins);
        self.enter(self.states.place(&self.bins, self.rule.is_risky(step.row)), step.gap);
    }

    fn enter(&mut self, state: usize, gap: usize) {
        if self.joined && gap == 0 {
            self.chain.learn(self.at, self.memory.cues(0), state);
        }
        self.memory.skip(gap);
        self.memory.push(self.chain.is_leaf(state));
        (self.at, self.joined) = (state, true);
    }

    /// The futures of the latest row, `steps` deep.
    pub fn tree(&self, steps: usize) -> Tree {
        Tree::grow(&self.chain, &self.memory, self.at, steps)
    }

    /// The signals behind `tree`'s probability, each with the share of it that ends with the signal unsafe. The
    /// greatest is first.
    pub fn drivers(&self, tree: &Tree) -> Vec<(usize, f64)> {
        let mut shares = vec![0.0; self.rule.signals.len()];
        for &(leaf, chance) in &tree.leaves {
            self.states.all[leaf].raised.iter().for_each(|&signal| shares[signal] += chance / tree.probability);
        }
        let mut drivers: Vec<_> = shares.into_iter().enumerate().filter(|(_, share)| *share > 0.0).collect();
        drivers.sort_by(|a, b| b.1.total_cmp(&a.1));
        drivers
    }

    /// What makes a row risky.
    pub fn rule(&self) -> &Rule {
        &self.rule
    }

    /// The abstract states, which a [`Tree`] names by number.
    pub fn states(&self) -> &[State] {
        &self.states.all
    }

    /// How many distinct binned states the fitted rows were in.
    pub fn visited(&self) -> usize {
        self.states.visited
    }

    /// The share of the fitted rows on which the policy agrees with the rule.
    pub fn accuracy(&self) -> f64 {
        mdp::accuracy(&self.states().iter().map(|state| state.members).collect::<Vec<_>>(), &self.policy)
    }

    /// The model, and what it was fitted to, as a file.
    pub fn save(&self, source: &Source) -> Vec<u8> {
        FORMAT.encode(self, source)
    }

    /// Reads what [`Model::save`] wrote.
    pub fn load(bytes: &[u8]) -> Result<(Self, Source), Error> {
        let (model, source): (Self, _) = FORMAT.decode(bytes)?;
        if model.is_coherent() { Ok((model, source)) } else { Err(Error::Incoherent) }
    }

    /// Whether its parts agree on the signals and the states. They index one another unchecked, and a checksum does
    /// not show an edit.
    fn is_coherent(&self) -> bool {
        let (signals, states) = (self.rule.signals.len(), self.states.all.len());
        self.bins.len() == signals
            && self.policy.len() == states
            && self.at < states
            && self.states.is_coherent(signals)
            && self.chain.is_coherent(states)
            && self.memory.is_coherent()
    }
}

fn origin(rule: &Rule, states: &[State], policy: &[Action], state: usize) -> Option<Origin> {
    let others = (0..states.len()).filter(|&other| policy[other] != policy[state]);
    let (_, opposite) =
        others.map(|it| (states[state].distance(&states[it]), it)).min_by(|a, b| a.0.total_cmp(&b.0))?;
    let (leaf, risk) = (policy[state] == Action::Remain, states[state].members.risk());
    let (prior, group) = if leaf {
        (mdp::staying(risk / rule.total_weight()).min(SUREST_PRIOR), GRADES + 1.0)
    } else {
        let strain = if risk > 0.0 { (risk / rule.threshold).min(1.0) } else { 0.0 };
        (PRIOR[0] + (PRIOR[1] - PRIOR[0]) * strain.powi(3), (GRADES * strain).round())
    };
    Some(Origin { leaf, prior: prior as f32, group: group as usize, opposite })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forecast::{Abstraction, Signal};

    fn fit(signals: usize, states: usize, abstraction: Abstraction) -> Model {
        let rows: Vec<_> = (0..60).map(|row| vec![f64::from(row % 7) / 5.0; signals]).collect();
        let signal = Signal::limited("load", rows.iter().map(|row| row[0]), 1.0, 1.0);
        let steps: Vec<_> = rows.iter().map(|row| Step { row, gap: 0 }).collect();
        let settings = Settings { states: Some(states), abstraction, ..Settings::default() };
        Model::fit(Rule { signals: vec![signal; signals], threshold: 0.0 }, &steps, &settings).unwrap()
    }

    #[test]
    fn a_file_with_a_right_checksum_and_parts_that_disagree_is_refused() {
        let of = |signals, states| fit(signals, states, Abstraction::Euclidean);
        let refusal = |model: Model| Model::load(&model.save(&Source::default())).err();
        assert_eq!(refusal(of(2, 4)), None);
        for edited in [
            Model { rule: of(1, 4).rule, ..of(2, 4) },
            Model { states: of(1, 4).states, ..of(2, 4) },
            Model { chain: of(2, 2).chain, ..of(2, 4) },
            Model { policy: Vec::new(), ..of(2, 4) },
            Model { at: 4, ..of(2, 4) },
        ] {
            assert_eq!(refusal(edited), Some(Error::Incoherent));
        }
    }

    #[test]
    fn a_model_with_one_byte_changed_is_incoherent_or_forecasts() {
        for abstraction in [Abstraction::Euclidean, Abstraction::Mahalanobis, Abstraction::Mixture] {
            let model = fit(2, 3, abstraction);
            assert!(model.is_coherent(), "{abstraction:?}");
            let plain = postcard::to_stdvec(&model).unwrap();
            // Nearly all the zeros are empty counts, which would only take time.
            let places = (0..plain.len()).filter(|&at| plain[at] != 0);
            for (at, byte) in places.flat_map(|at| [0, plain[at].wrapping_add(1), 127].map(|byte| (at, byte))) {
                let mut edited = plain.clone();
                edited[at] = byte;
                let Some(mut model) = postcard::from_bytes(&edited).ok().filter(Model::is_coherent) else { continue };
                for value in [0.0, 0.9, 2.0, f64::NAN] {
                    model.observe(Step { row: &vec![value; model.rule.signals.len()], gap: 0 });
                    let tree = model.tree(3);
                    model.drivers(&tree);
                    assert!((0.0..=1.0).contains(&tree.probability), "{abstraction:?}, with {byte} at {at}");
                }
            }
        }
    }
}
