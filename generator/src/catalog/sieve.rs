//! Shrinks a cross product of name fragments to those that a filter could match, without making the product.
//!
//! Filters are unanchored, so no prefix rules a name out. But a filter's automaton has few states: following all of them
//! through each axis in turn, and then back from the accepting ones, costs the sum of the axes and not their product.

use regex_automata::{
    hybrid::{
        LazyStateID,
        dfa::{Cache, DFA},
    },
    util::start,
};

/// The automaton of a filter.
pub struct Sieve {
    automaton: DFA,
    cache: Cache,
    start: LazyStateID,
}

/// Where the automaton stands after part of a name. `None` accepts whatever follows.
type State = Option<LazyStateID>;

/// One fragment's way from a state before its axis to a state after it, by index.
struct Step {
    from: usize,
    fragment: usize,
    to: usize,
}

impl Sieve {
    /// `None` if the regular expression has no such automaton, and so every name must be tried.
    pub fn new(pattern: &str) -> Option<Self> {
        // Clearing a full cache would invalidate the states in hand, so the automaton must give up instead.
        let config = DFA::config().cache_capacity(32 << 20).minimum_cache_clear_count(Some(0));
        let automaton = DFA::builder().configure(config).build(pattern).ok()?;
        let mut cache = automaton.create_cache();
        let start = automaton.start_state(&mut cache, &start::Config::new()).ok()?;
        Some(Self { automaton, cache, start })
    }

    /// Whether no name that starts so matches, as with a filter of whole names.
    pub fn rules_out(&mut self, start: &str) -> bool {
        self.read(Some(self.start), start).is_some_and(|state| state.is_dead())
    }

    /// For each fragment of each axis, whether it is part of a matching name. A name is one fragment of each axis.
    pub fn sift<const N: usize>(&mut self, axes: [&[String]; N]) -> [Vec<bool>; N] {
        let mut states = vec![Some(self.start)];
        let steps = axes.map(|fragments| self.cross(&mut states, fragments));
        let mut live: Vec<bool> = states.into_iter().map(|state| self.accepts(state)).collect();
        let mut kept = axes.map(|fragments| vec![false; fragments.len()]);
        for (steps, kept) in steps.iter().zip(&mut kept).rev() {
            let mut live_before = vec![false; steps.last().map_or(0, |step| step.from + 1)];
            for step in steps.iter().filter(|step| live.get(step.to) == Some(&true)) {
                kept[step.fragment] = true;
                live_before[step.from] = true;
            }
            live = live_before;
        }
        kept
    }

    /// Replaces `states` by those that any of `fragments` leads to.
    fn cross(&mut self, states: &mut Vec<State>, fragments: &[String]) -> Vec<Step> {
        let mut steps = Vec::with_capacity(states.len() * fragments.len());
        for (from, state) in std::mem::take(states).into_iter().enumerate() {
            for (fragment, text) in fragments.iter().enumerate() {
                let next = self.read(state, text);
                let to = states.iter().position(|&known| known == next).unwrap_or_else(|| {
                    states.push(next);
                    states.len() - 1
                });
                steps.push(Step { from, fragment, to });
            }
        }
        steps
    }

    fn read(&mut self, state: State, text: &str) -> State {
        let mut state = state?;
        for &byte in text.as_bytes() {
            state = self.automaton.next_state(&mut self.cache, state, byte).ok()?;
            if state.is_match() {
                return None;
            }
        }
        Some(state)
    }

    fn accepts(&mut self, state: State) -> bool {
        let end = state.and_then(|state| self.automaton.next_eoi_state(&mut self.cache, state).ok());
        end.is_none_or(|end| end.is_match())
    }
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn keeps_exactly_the_fragments_of_matching_names(
            pattern in r"\^?[abc]{1,3}(\.\*[abc]{1,2})?\$?(\|[abc]{3})?",
            axes in [vec("[abc]{0,3}", 0..4), vec("[abc]{0,3}", 0..4), vec("[abc]{0,3}", 0..4)],
        ) {
            let regex = regex::Regex::new(&pattern).unwrap();
            let mut expected = axes.each_ref().map(|axis| vec![false; axis.len()]);
            for (i, j, k) in iproduct!(0..axes[0].len(), 0..axes[1].len(), 0..axes[2].len()) {
                if regex.is_match(&format!("{}{}{}", axes[0][i], axes[1][j], axes[2][k])) {
                    (expected[0][i], expected[1][j], expected[2][k]) = (true, true, true);
                }
            }
            let mut sieve = Sieve::new(&pattern).unwrap();
            prop_assert!(axes[0].iter().zip(&expected[0]).all(|(start, &kept)| !(kept && sieve.rules_out(start))));
            prop_assert_eq!(sieve.sift(axes.each_ref().map(Vec::as_slice)), expected);
        }
    }
}
