import pytest

from napari_histonuclei import HistonucleiError
from napari_histonuclei.training.datasets import read_dataset, select_split, without_test_patients
from napari_histonuclei.training.subtype.cases import read_cases


@pytest.fixture(params=[read_dataset, read_cases])
def read(request, tmp_path):
    """Read a folder of images as a detector's, and as one of images by class."""

    def read(heading, *rows, name="set"):
        folder = tmp_path / name
        for part, suffix in (("images", "png"), ("points", "csv")):
            (folder / part).mkdir(parents=True)
            for number in range(len(rows)):
                (folder / part / f"{number}.{suffix}").write_text("x,y\n")
        lines = (f"{number},images/{number}.png,a,{row}\n" for number, row in enumerate(rows))
        (folder / "Index.csv").write_text(f"id,file,class,{heading}\n{''.join(lines)}")
        return request.param(folder)

    return read


@pytest.mark.parametrize(
    "heading",
    ["patient,split", "Patient ID,Split", "PatientID,set", "case_no,data_split", "Subject,subset"],
)
@pytest.mark.parametrize("test", ["test", "Testing", "TEST set"])
def test_a_test_patient_is_never_trained_on_however_it_is_spelled(read, heading, test):
    images = read(heading, "p1,training", f"P 1,{test}", "p2,Train")
    assert [image.patient for image in without_test_patients(images)] == ["p2"]
    assert images[0].patient == images[1].patient
    assert select_split(images, "testing")[1] == [images[1]]


def test_patients_are_compared_across_folders(read):
    images = read("patient,split", "p1,train") + read("patient,split", "P1,test", name="other")
    assert without_test_patients(images) == []


@pytest.mark.parametrize("word", ["eval", "holdout", "1", "train/test"])
def test_a_split_that_could_mean_either_is_refused(read, word):
    with pytest.raises(HistonucleiError, match=f"line 3: the split '{word}' could be"):
        read("patient,split", "p1,train", f"p2,{word}")


def test_subtypes_need_a_patient_in_every_row_or_in_none(tmp_path):
    (tmp_path / "index.csv").write_text("file,class,patient\na.png,a,p1\nb.png,b,\n")
    with pytest.raises(HistonucleiError, match="line 3: the patient is missing"):
        read_cases(tmp_path)
