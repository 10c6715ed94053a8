from mmhoi.datasets.protocols import unrel_subsets
from mmhoi.formats.builder import AnnotationBuilder
from mmhoi.structures.hico import hico_vocabulary
from tests.annotation_makers import LEFT, RIGHT, rows_of


def test_each_subset_widens_the_last():
    builder, model = AnnotationBuilder(), hico_vocabulary()
    for name in ("person hold plane", "person wear cone", "dog ride bike", "person above bike"):
        subject, verb, obj = name.split()
        builder.add_image(name)
        ends = builder.add_box(subject, LEFT, ""), builder.add_box(obj, RIGHT, "")
        builder.add_interaction(*ends, verb)
    subsets = unrel_subsets(builder.build(), model)
    triplets = [("hold", "airplane"), ("wear", "cone"), ("ride", "bicycle")]
    for count in (1, 2, 3):
        subset = subsets[f"split{count}"]
        assert [row[:2] for (row,) in rows_of(subset).values()] == triplets[:count]
        assert subset.vocabulary.verbs == model.verbs
        assert subset.vocabulary.objects == (*model.objects, "cone")
