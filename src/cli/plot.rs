//! A line chart, drawn in the terminal or as an SVG file.

use std::{fmt::Write, ops::Range, path::Path};

use anstream::{AutoStream, ColorChoice};
use plotters::prelude::*;
use textplots::{ColorPlot, LabelBuilder, LabelFormat, Plot, Shape, TickDisplay, TickDisplayBuilder};

use super::output::{self, printable};

/// Okabe and Ito's colours, which colour-blind readers can tell apart, on a light or a dark ground.
const COLOURS: [(u8, u8, u8); 6] =
    [(0, 114, 178), (213, 94, 0), (0, 158, 115), (204, 121, 167), (230, 159, 0), (86, 180, 233)];
/// In Braille dots, two to a column and four to a row.
const DOTS: (u32, u32) = (128, 48);
const PIXELS: (u32, u32) = (760, 440);

/// Named lines over one pair of axes.
pub struct Chart {
    title: String,
    x_label: String,
    y_label: String,
    lines: Vec<(String, Vec<(f64, f64)>)>,
}

impl Chart {
    /// A chart with no lines yet.
    pub fn new(title: &str, x_label: &str, y_label: &str) -> Self {
        Self { title: printable(title), x_label: printable(x_label), y_label: printable(y_label), lines: Vec::new() }
    }

    /// Adds a line through `points`, less those that are not finite.
    pub fn line(mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points = points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite());
        self.lines.push((printable(name), points.collect()));
        self
    }

    /// The chart for standard output, in colour if that takes it. It ends with a line break.
    pub fn text(&self) -> String {
        let coloured = AutoStream::choice(&std::io::stdout()) != ColorChoice::Never;
        let (x, y) = self.ranges();
        // textplots computes in f32, which cannot tell Unix times apart, so it is given shares of each range.
        let share = |range: &Range<f64>, it: f64| ((it - range.start) / (range.end - range.start)) as f32;
        let shares = |points: &[(f64, f64)]| points.iter().map(|it| (share(&x, it.0), share(&y, it.1))).collect();
        let points: Vec<Vec<_>> = self.lines.iter().map(|(_, points)| shares(points)).collect();
        let shapes: Vec<_> = points.iter().map(|points| Shape::Lines(points)).collect();
        let labels = |range: Range<f64>| {
            LabelFormat::Custom(Box::new(move |it| {
                tick(range.start + f64::from(it) * (range.end - range.start), &range)
            }))
        };

        let mut canvas = textplots::Chart::new_with_y_range(DOTS.0, DOTS.1, 0.0, 1.0, 0.0, 1.0);
        let mut canvas = canvas.x_label_format(labels(x)).y_label_format(labels(y)).y_tick_display(TickDisplay::Sparse);
        let mut legend = String::new();
        for ((shape, (name, _)), &colour) in shapes.iter().zip(&self.lines).zip(COLOURS.iter().cycle()) {
            canvas = if coloured { canvas.linecolorplot(shape, colour.into()) } else { canvas.lineplot(shape) };
            let style = anstyle::Style::new().fg_color(coloured.then(|| colour.into()));
            _ = write!(legend, "  {style}──{style:#} {name}");
        }
        canvas.axis();
        canvas.figures();
        format!("{}\n{canvas}{} by {}:{legend}\n", self.title, self.y_label, self.x_label)
    }

    /// Writes the chart as an SVG file.
    pub fn save(&self, path: &Path) -> anyhow::Result<()> {
        output::save(path, self.svg()?.as_bytes())
    }

    /// The text of an SVG image.
    pub fn svg(&self) -> anyhow::Result<String> {
        let mut svg = String::new();
        self.draw(&SVGBackend::with_string(&mut svg, PIXELS).into_drawing_area())?;
        Ok(svg)
    }

    fn draw(&self, area: &DrawingArea<SVGBackend, plotters::coord::Shift>) -> anyhow::Result<()> {
        let (x, y) = self.ranges();
        let (font, margin) = (("sans-serif", 16), (y.end - y.start) / 25.0);
        area.fill(&WHITE)?;
        // The legend stands beside the lines, where it can hide none.
        let longest = self.lines.iter().map(|(name, _)| name.chars().count().min(30)).max().unwrap_or(0);
        let (left, right) = area.split_horizontally(PIXELS.0 - 44 - 7 * longest as u32);
        let mut chart = ChartBuilder::on(&left)
            .caption(&self.title, ("sans-serif", 20))
            .margin(14)
            .x_label_area_size(44)
            .y_label_area_size(64)
            .build_cartesian_2d(x.clone(), y.start - margin..y.end + margin)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style(font)
            .x_desc(&self.x_label)
            .y_desc(&self.y_label)
            .x_label_formatter(&|it| tick(*it, &x))
            .y_label_formatter(&|it| tick(*it, &y))
            .draw()?;
        for (((name, points), &(red, green, blue)), row) in self.lines.iter().zip(COLOURS.iter().cycle()).zip(0..) {
            let (stroke, top) = (RGBColor(red, green, blue).stroke_width(2), 56 + 22 * row);
            chart.draw_series(LineSeries::new(points.iter().copied(), stroke))?;
            right.draw(&PathElement::new([(0, top + 6), (20, top + 6)], stroke))?;
            right.draw(&Text::new(name.as_str(), (26, top), font))?;
        }
        Ok(area.present()?)
    }

    /// What each axis spans, which is never nothing.
    fn ranges(&self) -> (Range<f64>, Range<f64>) {
        let span = |coordinate: fn(&(f64, f64)) -> f64| {
            let values = || self.lines.iter().flat_map(|(_, points)| points).map(coordinate);
            let (low, high) = (values().reduce(f64::min).unwrap_or(0.0), values().reduce(f64::max).unwrap_or(0.0));
            low..if high - low > 1e-9 * low.abs() { high } else { low + low.abs().max(1.0) }
        };
        (span(|it| it.0), span(|it| it.1))
    }
}

/// `value` with just enough digits to tell the ticks of `range` apart.
fn tick(value: f64, range: &Range<f64>) -> String {
    let decimals = (2.0 - (range.end - range.start).log10().floor()).clamp(0.0, 9.0) as i32;
    // Adding zero drops the sign of -0.
    let rounded = (value * 10_f64.powi(decimals)).round() / 10_f64.powi(decimals) + 0.0;
    if rounded.abs() < 1e15 { rounded.to_string() } else { format!("{value:.2e}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_name_the_lines_and_span_the_data() {
        let chart = Chart::new("Cost", "step", "share").line("learned", [(0.0, 0.25), (500.0, 0.75)]);
        for drawn in [chart.text(), chart.svg().unwrap()] {
            assert!(["Cost", "step", "share", "learned", "500", "0.75"].iter().all(|it| drawn.contains(it)), "{drawn}");
        }
    }

    #[test]
    fn a_name_stays_text() {
        let chart = Chart::new("t", "x", "y").line("<script>\x1b[2J", [(0.0, 0.0), (1.0, 1.0)]);
        assert!(!chart.svg().unwrap().contains("<script>") && !chart.text().contains("\x1b[2J"));
    }

    #[test]
    fn flat_empty_and_absurd_lines_are_drawn() {
        for points in [vec![], vec![(1.0, 1.0)], vec![(1.8e9, f64::NAN), (1.8e9, 1e300), (1.8e9 + 1.0, 1e300)]] {
            let chart = Chart::new("t", "x", "y").line("line", points);
            assert!(!chart.text().contains("NaN") && !chart.svg().unwrap().contains("NaN"));
        }
    }
}
