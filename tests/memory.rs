//! Running a model must not leak: the agent does it a hundred times a second, for months.
//!
//! This is a test program of its own, since it watches the memory of its whole process.

use wardkeep::ml::{
    onnx::{Axis, Element, Model},
    runtime::{Input, Session, backend},
};

fn resident_pages() -> usize {
    std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn onnx_runtime_keeps_nothing_of_a_call() {
    assert_eq!(backend().unwrap(), "onnxruntime", "run the tests with `make test`");
    let mut model = Model::new("negation");
    model.input("x", Element::Float, &[Axis::Free("n")]).node("Neg", &["x"], &["y"], vec![]).output(
        "y",
        Element::Float,
        &[Axis::Free("n")],
    );
    let session = Session::load(&model.to_bytes()).unwrap();
    let run = |times| {
        (0..times)
            .for_each(|_| assert_eq!(session.run(&[Input::Floats(&[1], &[2.0])], [("y", &[1])]).unwrap(), [[-2.0]]))
    };

    run(1000);
    let before = resident_pages();
    run(100_000);
    assert!(resident_pages() < before + 256, "it grew from {before} to {} pages", resident_pages());
}
