//! `shaderegg report`.

use super::{EXAMPLES, Folder, assert_contains, example};
use shaderegg::workbench::pressure;
use shaderegg::{Module, Optimizer, Target};

fn page(folder: &Folder, arguments: &str, status: i32) -> String {
    folder.shell(&format!("shaderegg report {arguments} -o page.html"), status);
    String::from_utf8(folder.read("page.html")).unwrap()
}

#[test]
fn the_page_holds_each_shaders_figures_and_code() {
    let page = page(&Folder::with_examples(), "in --target gfx1030", 0);
    let sections: Vec<&str> = page.split("<details class=\"shader\"").skip(1).collect();
    assert_eq!(sections.len(), EXAMPLES.len());
    for (name, section) in EXAMPLES.iter().zip(sections) {
        let result = Optimizer::new(Target::Gfx1030).run_spirv(&example(name)).unwrap();
        let row = page.split("<tr>").find(|row| row.contains(name)).unwrap();
        for costs in result.stats().costs.values() {
            assert_contains(row, &format!("{:.0}</td><td data-value=\"{}\">", costs.before, costs.after));
        }
        result
            .stats()
            .applied
            .iter()
            .for_each(|(id, times)| assert_contains(section, &format!("{id}</code> ×{times}")));
        assert_eq!(section.matches("fn main()").count(), 2);
        assert_eq!(section.matches("class=\"pressure\"").count(), 2);
        assert!(section.contains("s_endpgm") && section.contains("vgprs <b>") && !section.contains("hsw: "));
    }
    assert_eq!(page.matches("<rect ").count(), 2 * Target::ALL.len());
    assert!(!["src=", "<link", "url(", "://"].iter().any(|outside| page.contains(outside)));
}

#[test]
fn names_stay_text_and_a_bad_file_is_listed() {
    let (folder, mut module) = (Folder::new(), Module::from_spirv(&example(EXAMPLES[1])).unwrap());
    module.entry_points[0].name = "</pre><img>".into();
    folder.write("in/<img> & \"é\".spv", module.to_spirv().unwrap());
    folder.write("in/<img>.spv", "no shader");
    let page = page(&folder, "in", 1);
    assert!(!page.contains("<img>"));
    for text in
        ["&lt;img&gt; &amp; &quot;é&quot;.spv", "&lt;/pre&gt;&lt;img&gt;", "&lt;img&gt;.spv: not a SPIR-V"]
    {
        assert_contains(&page, text);
    }
}

#[test]
fn a_module_that_is_left_unchanged_says_why() {
    let (folder, mut newer) = (Folder::new(), example(EXAMPLES[0]));
    newer[5] = 9;
    folder.write("in.spv", newer);
    let page = page(&folder, "in.spv", 0);
    assert_contains(&page, "Left unchanged, because it is SPIR-V 1.9");
    assert_eq!(page.matches(">–</td>").count(), 3 * Target::ALL.len() + 2);
    assert!(!page.contains(">0</td>") && !page.contains(">0%<"));
    assert_contains(&folder.shell("shaderegg report absent.spv -o other.html", 1).errors, "absent.spv");
    assert!(!folder.path("other.html").exists());
}

#[test]
fn it_takes_the_options_of_opt() {
    let folder = Folder::with_examples();
    let options =
        "in.spv -Os --strip-debug --remove-unused-bindings --target-env=vulkan1.3 --target gfx1030 --costs";
    let costs = folder.opt(&format!("{options} -o out.spv --stats opt.json"), 0).out;
    assert_eq!(
        folder.shell(&format!("shaderegg report {options} -o page.html --stats report.json"), 0).out,
        costs
    );
    assert_eq!(folder.read("report.json"), folder.read("opt.json"));
    let page = String::from_utf8(folder.read("page.html")).unwrap();
    assert_contains(&page, &format!(">{}</td></tr>", folder.read("out.spv").len()));
}

fn peak(code: &str) -> Option<u32> {
    let text = format!("input a b: f32x4\nuniform u: f32x4\noutput o: f32x4\noutput x: f32\n{code}");
    pressure(&Module::from_text(&text).unwrap()).into_iter().max()
}

#[test]
fn a_value_counts_until_its_last_use() {
    assert_eq!(peak("store @o *a\nstore @o *b"), Some(4));
    assert_eq!(peak("%a = load @a\n%b = load @b\nstore @o %a\nstore @o %b"), Some(8));
}

#[test]
fn a_value_from_outside_counts_throughout_a_loop() {
    assert_eq!(peak("%a = load @a\nloop {\nstore @o %a\n%b = load @b\nstore @o %b\ncontinue\n}"), Some(8));
}

#[test]
fn uniform_values_do_not_count_and_a_lane_counts_once() {
    assert_eq!(peak("%u = *u[0]\n%v = fmul %u %u\n%a = load @a\nstore @o %a\nstore @o %v"), Some(4));
    assert_eq!(peak("%a = load @a\n%x = extract %a 1\nstore @o %a\nstore @x %x"), Some(4));
}
