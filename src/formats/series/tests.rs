//! Series in the forms that people export.

use super::*;

fn series(text: &str) -> Result<Series, String> {
    read(text.as_bytes(), Columns::AtLeast(&[])).map_err(|error| error.to_string())
}

#[test]
fn exported_forms_read_alike() {
    for text in [
        "time,load\n0,1.125\n300,\n600,0.5\n1500,3\n",
        "sep=,\r\n\"Time\",\"load\"\r\n2026-03-01 00:00:00,1.125%\r\n2026-03-01 00:05:00,null\r\n\
         2026-03-01 00:10:00,0.5%\r\n2026-03-01 00:25:00,3%\r\n",
        "Zeit;load\n28.02.2026 23:55;1,125\n01.03.2026 00:00;#N/A\n01.03.2026 00:05;0,5\n01.03.2026 00:20;3\n",
        "ts;load\n1772323200000;1.125\n1772323500000;NaN\n1772323800000;0.5\n1772324700000;3\n",
        "when\tload\n1/31/26 11:55 PM\t1,125\n2/1/26 12:00 AM\t\n2/1/26 12:05 AM\t0,5\n2/1/26 12:20 AM\t3\n",
        "load,host,at\n3,10.0.0.1,2026-03-01T00:25:00Z\n0.5,10.0.0.1,2026-03-01T01:10:00+01:00\n\
         -,10.0.0.1,2026-03-01T00:05:00Z\n1.125,10.0.0.1,2026-03-01T00:00:00.000Z\n",
        ",Date,Time,load\n0,1 Mar 2026,23:55,1.125 ms\n1,2 Mar 2026,0:00,\n2,2 Mar 2026,0:05,0.5 ms\n\
         3,2 Mar 2026,0:20,3 ms\n",
        "id,time,load\n1,0,1.125\n2,300,\n3,600,0.5\n4,1500,3\n",
        "minute,load\n0,1.125\n5,\n10,0.5\n25,3\n",
        "stamp,load\n1772323200,1.125\n1772323500,\n1772323800,.5\n1772324700,3e0\n",
    ] {
        let Series { names, samples, .. } = series(text).expect(text);
        let samples: Vec<_> = samples.iter().map(|sample| (sample.gap, &sample.values)).collect();
        let expected = r#"["load"] [(0, [1.125]), (0, [NaN]), (0, [0.5]), (2, [3.0])]"#;
        assert_eq!(format!("{names:?} {samples:?}"), expected, "{text}");
    }
}

#[test]
fn a_series_needs_no_time_and_may_be_infinite() {
    let series = series("response_time,errors\n5,0\n+Inf,1\n").unwrap();
    assert_eq!(series.names, ["response_time", "errors"]);
    assert_eq!((&series.samples[1].values, &series.samples[1].time), (&vec![f64::INFINITY, 1.0], &None));
}

#[test]
fn a_negative_number_is_no_date_and_a_lone_ramp_is_a_signal() {
    assert_eq!(series("drift,load\n-12.0512,1\n3,2\n").unwrap().names, ["drift", "load"]);
    assert_eq!(series("load\n1\n2\n3\n4\n").unwrap().names, ["load"]);
    assert_eq!(series("load,time\n1,1\n2,2\n4,3\n3,4\n").unwrap().names, ["load"]);
}

#[test]
fn what_cannot_be_read_is_named() {
    for (text, message) in [
        ("time,load\n", "it has a header but no rows"),
        ("2026-03-01 00:00,1\n2026-03-01 00:05,2\n", "its first row holds values"),
        ("time,host\n1,a\n2,b\n", "it has no column of numbers"),
        ("time,load\n1,5\n2,high\n3,6\n", "line 3: load \"high\" is not a number"),
        ("time,load\n1,900 ms\n2,1.2 s\n", "line 3: load \"1.2 s\" is not in the unit"),
        ("time,load\n2026-03-01 00:00,1\nsoon,2\n", "line 3: time \"soon\" is not a time"),
        ("time,pod,load\n1,a,5\n1,b,6\n2,a,5\n2,b,6\n", "its times repeat, for different values of \"pod\""),
        ("time,instance,load\n1,0,5\n1,1,6\n2,0,7\n2,1,8\n", "its times repeat, for different values of \"instance\""),
        ("time\tload\n1\t51,846\n2\t\n3\t7,020\n", "line 2: load \"51,846\" is ambiguous"),
        ("time,load,Load\n1,5,6\n", "line 1: two columns are called"),
    ] {
        let error = series(text).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn a_row_of_empty_cells_keeps_its_place_where_there_is_no_time() {
    let firsts = |text| {
        format!("{:?}", series(text).unwrap().samples.iter().map(|it| (it.row, it.values[0])).collect::<Vec<_>>())
    };
    for text in ["load,errors\n5,0\nload,errors\n,\n\n3,1\n,\n", "load\n5\n\"\"\n3\n"] {
        assert_eq!(firsts(text), "[(0, 5.0), (1, NaN), (2, 3.0)]", "{text}");
    }
    assert_eq!(firsts("time,load\n1,5\n,\n2,3\n"), "[(0, 5.0), (1, 3.0)]");
}

#[test]
fn signals_under_a_coarse_clock_are_not_stacked_series() {
    let series = series("time,load,errors\n1,5,0\n1,6,1\n2,7,0\n2,8,0\n3,9,1\n3,4,0\n4,3,1\n4,2,0\n").unwrap();
    assert_eq!(series.names, ["load", "errors"]);
}

#[test]
fn only_a_sure_date_or_a_unix_time_is_an_instant() {
    let instant = |time| series(&format!("time,load\n{time},1\n")).unwrap().samples[0].instant;
    assert_eq!(["2026-03-01T01:00:00+01:00", "1772323200000"].map(instant), [Some(1_772_323_200.0); 2]);
    assert_eq!(["01/03/2026 00:00", "00:00", "300"].map(instant), [None; 3]);
}
