from bagwood.views.text import with_article


def test_a_class_name_gets_its_article():
    assert with_article("AdaBoostRegressor") == "an AdaBoostRegressor"
    assert with_article("Pipeline") == "a Pipeline"
