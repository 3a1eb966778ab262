//! `index`, read by pip and uv.

use super::{Environment, package, project, python, uv};

#[test]
fn each_index_gives_installers_the_wheel_of_its_variant() {
    let sandbox = project("", "", "VALUE");
    for (label, value) in [("cu128torch2.10", 1), ("cu130torch2.10", 2), ("cu130torch2.11", 3)] {
        let manifest = format!(
            "project = {{ name = 'My_Demo', version = '1.0+{label}' }}\n{}defines = 'VALUE={value}'",
            super::EXTENSION
        );
        sandbox.write("cubinet.toml", &manifest);
        package(&sandbox, "--format wheel --python 3.12 --out 'the whéels'");
    }
    let indexes = sandbox.ok("index 'the whéels' --json").json();
    assert_eq!(indexes["indexes"].as_array().unwrap().len(), 3);
    let address = |variant: &str| format!("file://{}", sandbox.path(&format!("the whéels/index/{variant}")).display());
    let environment = Environment::new(&sandbox, &python("3.12"));
    environment.pip(&["install", "my-demo", "--index-url", &address("cu128-torch2.10").replace(' ', "%20")]).exits(0);
    assert_eq!(environment.value(), "1");
    let with_uv =
        ["pip", "install", "--no-cache", "--reinstall", "--python", &environment.python, "my-demo", "--default-index"];
    uv(&sandbox, &[&with_uv[..], &[&address("cu130-torch2.10")]].concat()).exits(0);
    assert_eq!(environment.value(), "2");

    // The page of a wheel that is gone goes too, and nothing else does.
    let wheels = cubinet_base::paths::entries(&sandbox.path("the whéels"));
    std::fs::remove_file(wheels.iter().find(|wheel| wheel.to_str().unwrap().contains("cu128")).unwrap()).unwrap();
    sandbox.write("the whéels/index/CNAME", "example.org");
    sandbox.ok("index 'the whéels' --base-url https://example.org/a&b");
    assert!(
        !sandbox.path("the whéels/index/cu128-torch2.10").exists() && sandbox.path("the whéels/index/CNAME").exists()
    );
    let page = sandbox.read("the whéels/index/cu130-torch2.11/my-demo/index.html");
    assert!(page.contains("href=\"https://example.org/a&amp;b/my_demo-1.0%2Bcu130torch2.11-cp312"), "{page}");

    sandbox.write("site/cu130-torch2.11/index.html", "mine");
    sandbox.cubinet("index 'the whéels' --out site").exits(2).says("Cubinet did not write it");
    sandbox.cubinet("index python").exits(2).says("has no wheel");
    sandbox.write("the whéels/a-1-py3-none-any.whl", "no zip file");
    sandbox.cubinet("index 'the whéels'").exits(1).says("a-1-py3-none-any.whl");
}

#[test]
fn no_page_is_left_with_dead_links() {
    let sandbox = project("", "", "7");
    sandbox.cubinet("index").exits(2).says("run `cubinet package` first");
    let wheels = package(&sandbox, "--format wheel");
    sandbox.cubinet("index --base-url example.org/dl").exits(2).says("names no scheme");
    sandbox.ok("index --base-url /dl");
    std::fs::remove_file(sandbox.path(&wheels[0])).unwrap();
    sandbox.cubinet("index").exits(2).says("its indexes were removed");
    assert!(!sandbox.path("dist/index/simple").exists());
}
