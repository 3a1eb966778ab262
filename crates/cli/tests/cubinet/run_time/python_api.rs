//! `cubinet.activate` and `cubinet.load`. The checks are in `python_api.py`.

use crate::examples::TORCH;
use crate::sandbox::{Sandbox, program, repository, setting};
use std::path::Path;

fn check(python: &Path, class: &str) {
    let mut sandbox = Sandbox::new(&[("checks é.py", include_str!("python_api.py"))]);
    sandbox.put_on_path(Path::new(&program()).parent().unwrap());
    sandbox.set("PYTHONPATH", repository().join("python"));
    sandbox.set("CUDA", setting("CUDA", "12.9"));
    sandbox.run(python, &["-B", "checks é.py", class]).exits(0);
}

#[test]
fn load_and_activate_with_no_torch() {
    check("python3".as_ref(), "Host");
}

#[test]
#[ignore = "needs torch"]
fn load_takes_and_makes_torch_tensors() {
    check(&TORCH.join("bin/python"), "Torch");
}

#[test]
#[ignore = "needs a GPU"]
fn loaded_kernels_give_right_results_on_a_gpu() {
    check(&TORCH.join("bin/python"), "Gpu");
}
