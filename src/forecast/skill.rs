//! How good forecasts turned out to be.

const BANDS: usize = 10;

/// Forecasts beside what followed. The scores are Brier's: the mean squared error of a probability.
#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    /// How many rows had all their following rows.
    pub judged: usize,
    /// The forecasts' score.
    pub brier: f64,
    /// The score of saying that risk follows if and only if the row is risky.
    pub persistence: f64,
    /// The score of always giving the rate at which risk followed, known in hindsight.
    pub base_rate: f64,
    /// The forecasts by tenth of probability, where there were any.
    pub calibration: Vec<Band>,
}

/// Forecasts of about the same probability.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Band {
    /// How many.
    pub rows: usize,
    /// Their mean.
    pub forecast: f64,
    /// The share of them that risk followed.
    pub observed: f64,
}

impl Skill {
    /// Judges `rows` of whether it was risky and the probability of risk within `steps`, unless they are too few.
    pub fn of(rows: &[(bool, f64)], steps: usize) -> Option<Self> {
        let judged = rows.len().checked_sub(steps).filter(|judged| *judged > 0)?;
        let (mut bands, mut sums) = ([Band::default(); BANDS], [0.0; 3]);
        for window in rows.windows(steps + 1) {
            let ((risky, forecast), followed) = (window[0], f64::from(window[1..].iter().any(|row| row.0)));
            let terms = [(forecast - followed).powi(2), (f64::from(risky) - followed).powi(2), followed];
            sums = std::array::from_fn(|it| sums[it] + terms[it]);
            let band = &mut bands[((forecast * BANDS as f64) as usize).min(BANDS - 1)];
            band.rows += 1;
            band.forecast += (forecast - band.forecast) / band.rows as f64;
            band.observed += (followed - band.observed) / band.rows as f64;
        }
        let [brier, persistence, rate] = sums.map(|sum| sum / judged as f64);
        let calibration = bands.into_iter().filter(|band| band.rows > 0).collect();
        Some(Self { judged, brier, persistence, base_rate: rate * (1.0 - rate), calibration })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forecast_is_judged_by_the_rows_after_it() {
        let rows = [(false, 0.5), (true, 0.5), (false, 0.0), (false, 1.0)];
        let bands = vec![Band { rows: 2, forecast: 0.5, observed: 0.5 }];
        let skill = Skill { judged: 2, brier: 0.25, persistence: 1.0, base_rate: 0.25, calibration: bands };
        assert_eq!((Skill::of(&rows, 2), Skill::of(&rows, 4)), (Some(skill), None));
    }
}
