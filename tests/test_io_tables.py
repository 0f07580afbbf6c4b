import numpy as np
import pytest

from register.errors import FileError
from register.io import read, write
from register.shapes.shape import Shape

POINTS = [[1.5, -2.25, 1000.5], [4.0, 5.5, 6.0]]


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        return read(tmp_path / "a.csv")

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2.25,1000.5\n4,5.5,6",
        "\ufeffX, Y, Z\r\n1.5, -2.25, 1000.5\r\n,,\r\n\r\n4, 5.5, 6\r\n",
        "Scan 12 of 2024\nSize,512,512\n\nx,y,z\n1.5,-2.25,1000.5\n4,5.5,6\n",
        "x (mm);y (mm);z (mm);\n1,5;−2,25;1.000,5;\n4;5,5;6;\n",
        'x,y,z\n"1,5","-2,25","1000,5"\n4,"5,5",6\n',
        'x,y,z\n1.5,-2.25,"1,000.5"\n4,5.5,6\n',
        "1,5 -2,25 1000,5\n4,0 5,5 6,0\n",
        "# x y z\n  1.5e0  -2.25\t1000.5\n# 2 of 2\n  4 5.5 6\n",
        "2\n1.5 -2.25 1000.5\n4 5.5 6\n",
        "point 1\t1.5\t-2.25\t1000.5\npoint 2\t4\t5.5\t6\n",
        "#1,1.5,-2.25,1000.5\n#2,4,5.5,6\n",
        "1,1.5,-2.25,1000.5\n2,4,5.5,6\n",
        ",0,1,2\n0,1.5,-2.25,1000.5\n1,4,5.5,6\n",
        '"","V1","V2","V3"\n"7",1.5,-2.25,1000.5\n"9",4,5.5,6\n',
        '"x" "y" "z"\n"1" 1.5 -2.25 1000.5\n"2" 4 5.5 6\n',
        "PosX,PosY,PosZ,MaxT\n1.5,-2.25,1000.5,0\n4,5.5,6,1\n",
        "pos_z,id,pos_x,pos_y\n1000.5,7,1.5,-2.25\n6,9,4,5.5\n",
        "Points:0,Points:1,Points:2,t\n1.5,-2.25,1000.5,0\n4,5.5,6,1\n",
        "x,y,z\n[mm],[mm],[mm]\n1.5,-2.25,1000.5\n4,5.5,6\n",
        "x,y,z\r1.5,-2.25,1000.5\r4,5.5,6\r",
        "x,y,z\n1.5,-2.25,1000.5\nx,y,z\n4,5.5,6\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read_text, text):
    assert read_text(text).points.tolist() == POINTS


def test_two_coordinates_give_a_flat_shape_and_the_rest_are_fields(read_text):
    shape = read_text("code;x;y;weight;age\n007;1;2;0,5;30\n012;3;4;1,5;\n")
    assert shape.points.tolist() == [[1, 2], [3, 4]]
    assert shape.fields["code"].tolist() == ["007", "012"]
    assert shape.weighted_by("weight").weights.tolist() == [0.5, 1.5]
    np.testing.assert_array_equal(shape.fields["age"], [30, np.nan])


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.xyz"])
def test_empty_text_keeps_its_column(tmp_path, name):
    fields = {"label": ["", "left eye"], "depth": [0.5, 2.5]}
    write(Shape(POINTS, fields={key: np.array(v) for key, v in fields.items()}), tmp_path / name)
    assert {key: v.tolist() for key, v in read(tmp_path / name).fields.items()} == fields


def test_between_semicolons_a_comma_marks_decimals(read_text):
    assert read_text("1,234;5,678\n").points.tolist() == [[1.234, 5.678]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n", "no rows"),
        ("x,y,z\n1,2,3\n4,5\n", "line 3 has no coordinate in column 3"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2 has 6 values, but the header names 3"),
        ("x,y,z\n(1),(2),3\n", r"line 2: '\(1\)' is not a number"),
        ("1.5,n/a\n3.5,4.5\n", "line 1: 'n/a' is not a number"),
        ("x,y\n1,2\nnan,3\n", "vertex 1 is not finite"),
        ("x\ty\n1,234\t5,678\n", "'1,234' may mark decimals or thousands"),
        ("x;y\n1,5;2.5\n", "'2.5' is not a number with the decimal mark of the others"),
        ("1.5,2,3,4\n5,6,7,8\n", "4 columns hold numbers"),
        ("1,0.5,0.25\n2,0.75,0.5\n", "may be x or may count the rows"),
        ("0,1,2\n0.5,0.75,0.5\n", "may be a point or column numbers"),
        ("x,y,X\n1,2,3\n", "x may be column 'x' or 'X'"),
        ("x,y,z_score\n1,2,3\n", "'z_score' may be z"),
        ("name,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "line 4: 'Total' may not be a point"),
    ],
)
def test_a_damaged_or_ambiguous_table_is_refused(read_text, text, cause):
    with pytest.raises(FileError, match=cause):
        read_text(text)


def test_another_encoding_is_refused_with_the_remedy(read_text):
    with pytest.raises(FileError, match="save it as UTF-8"):
        read_text("x,y\n1,2\n", "utf-16")


def test_written_text_is_never_a_formula_and_fields_never_pass_for_coordinates(tmp_path):
    fields = {"=name": np.array(["-a", "'=b"]), "z": np.array([-1, 2])}
    write(Shape([[-0.1, 2], [3, 4]], fields=fields), tmp_path / "a.csv")
    lines = (tmp_path / "a.csv").read_text().splitlines()
    assert lines == ["x,y,'=name,zfield", "-0.1,2.0,'-a,-1", "3.0,4.0,''=b,2"]
    shape = read(tmp_path / "a.csv")
    assert (shape.dimension, shape.fields["=name"].tolist()) == (2, ["-a", "'=b"])


@pytest.mark.parametrize(
    ("separator", "mark", "odd_line"),
    [
        (",", ".", None),
        (";", ",", None),
        (" ", ".", None),
        (", ", ".", " , , "),
        ("\t", ".", "# 1"),
    ],
)
def test_a_long_table_reads_like_a_short_one(read_text, separator, mark, odd_line):
    points = np.random.default_rng(0).normal(size=(1200, 3))
    lines = [separator.join(map(str, row)).replace(".", mark) for row in points.tolist()]
    lines[1100:1100] = [odd_line] if odd_line else []
    np.testing.assert_array_equal(read_text("\r\n".join(lines)).points, points)
    lines[1150] = separator.join(["1", "2", "3e"])
    with pytest.raises(FileError, match="line 1151: '3e' is not a number"):
        read_text("\n".join(lines))


def test_slicers_table_states_its_frame_and_keeps_doing_so(read_text, tmp_path):
    shape = read_text("label,l,p,s,defined\nnose,1.5,2,3,1\n")
    assert (shape.frame, shape.points.tolist()) == ("LPS", [[1.5, 2, 3]])
    write(shape.in_frame("RAS"), tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text() == "r,a,s,label,defined\n-1.5,-2.0,3.0,nose,1\n"


def test_a_scanners_cloud_keeps_its_columns_in_order_and_has_its_normals_found(tmp_path):
    text = "665187.522077 2.0 3.0 0.0 0.6 0.8 117 73 49\n4.0 5.0 6.0 1.0 0.0 0.0 91 87 74\n"
    (tmp_path / "a.xyz").write_text(text)
    shape = read(tmp_path / "a.xyz")
    assert shape.fields["Normals"].tolist() == [[0, 0.6, 0.8], [1, 0, 0]]
    write(shape, tmp_path / "b.xyz")
    assert (tmp_path / "b.xyz").read_text() == text


def test_bare_numbers_in_a_text_file_stay_bare(tmp_path):
    np.savetxt(tmp_path / "a.txt", POINTS)
    write(read(tmp_path / "a.txt"), tmp_path / "b.txt")
    assert np.loadtxt(tmp_path / "b.txt").tolist() == POINTS


def test_a_row_number_in_an_xyz_file_is_not_taken_for_x(tmp_path):
    (tmp_path / "a.xyz").write_text("1 0.5 2.5 3.5\n2 4.5 5.5 6.5\n")
    with pytest.raises(FileError, match="may count the rows"):
        read(tmp_path / "a.xyz")
