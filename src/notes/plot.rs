//! Places measurements on logarithmic axes; the HTML template draws them as SVG.

use serde::Serialize;

use crate::verify::results::{FlowResult, Measurement};

/// Explains the mark, wherever a figure has it.
pub const DISTURBED: &str = "A disturbed figure was taken while the host was busy, or is far out of line with those \
                             of larger messages. Do not rely on it; run weft verify again on an idle host.";

/// The data's area, in the SVG's own units. The template adds margins for the labels.
const WIDTH: f64 = 420.0;
const HEIGHT: f64 = 220.0;

/// One plot of a quantity against the message size.
#[derive(Serialize)]
pub struct Plot {
    title: &'static str,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    lines: Vec<Vec<Point>>,
}

#[derive(Serialize)]
struct Tick {
    at: f64,
    label: String,
}

#[derive(Serialize)]
struct Point {
    x: f64,
    y: f64,
    disturbed: bool,
    label: String,
}

/// Writes a size in the largest unit that divides it.
pub fn size_label(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift) {
        Some((shift, unit)) => format!("{} {unit}", bytes >> shift),
        None => format!("{bytes} B"),
    }
}

/// Writes `value` with about three significant digits, never an exponent.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}")
}

/// A range of exponents, widened to whole ones.
struct Axis {
    low: i32,
    high: i32,
}

impl Axis {
    fn over(exponents: impl Iterator<Item = f64> + Clone) -> Self {
        let low = exponents.clone().reduce(f64::min).unwrap_or(0.0).floor() as i32;
        let high = exponents.reduce(f64::max).unwrap_or(0.0).ceil() as i32;
        Self { low, high: high.max(low + 1) }
    }

    fn fraction(&self, exponent: f64) -> f64 {
        (exponent - f64::from(self.low)) / f64::from(self.high - self.low)
    }

    fn ticks(&self) -> impl Iterator<Item = i32> {
        (self.low..=self.high).step_by(((self.high - self.low) as usize).div_ceil(7))
    }
}

impl Plot {
    pub fn of(
        title: &'static str,
        unit: &str,
        series: &[&FlowResult],
        value: fn(&Measurement) -> f64,
    ) -> Self {
        let all = series.iter().flat_map(|result| &result.measurements);
        let size = |measurement: &Measurement| (measurement.bytes as f64).log2();
        let (across, up) = (Axis::over(all.clone().map(size)), Axis::over(all.map(|it| value(it).log10())));
        let x = |exponent| (across.fraction(exponent) * WIDTH * 10.0).round() / 10.0;
        let y = |exponent| ((1.0 - up.fraction(exponent)) * HEIGHT * 10.0).round() / 10.0;
        let point = |result: &FlowResult, measurement: &Measurement| Point {
            disturbed: result.disturbs(measurement),
            x: x(size(measurement)),
            y: y(value(measurement).log10()),
            label: format!("{}: {} {unit}", size_label(measurement.bytes), figure(value(measurement))),
        };
        let x_tick = |power: i32| Tick { at: x(power.into()), label: size_label(1 << power.min(63)) };
        let y_tick = |power: i32| Tick {
            at: y(power.into()),
            label: format!("{:.*}", (-power).max(0) as usize, 10f64.powi(power)),
        };
        Self {
            title,
            x_ticks: across.ticks().map(x_tick).collect(),
            y_ticks: up.ticks().map(y_tick).collect(),
            lines: series
                .iter()
                .map(|result| result.measurements.iter().map(|it| point(result, it)).collect())
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_sit_on_logarithmic_axes() {
        let line = [(1, 0.1), (32, 1.0), (1024, 10.0)].map(|(bytes, latency_us)| Measurement {
            bytes,
            latency_us,
            bandwidth_mb_s: 1.0,
            disturbed: false,
        });
        let line = FlowResult { measurements: line.into(), ..FlowResult::default() };
        let plot = Plot::of("Latency", "us", &[&line], |it| it.latency_us);
        let places: Vec<_> = plot.lines[0].iter().map(|point| (point.x, point.y)).collect();
        assert_eq!(places, [(0.0, HEIGHT), (WIDTH / 2.0, HEIGHT / 2.0), (WIDTH, 0.0)]);
        assert_eq!(Vec::from_iter(plot.y_ticks.iter().map(|tick| &tick.label)), ["0.1", "1", "10"]);
        assert_eq!(plot.lines[0][2].label, "1 KiB: 10.0 us");
    }
}
