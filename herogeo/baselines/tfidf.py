"""The plain baseline to beat: TF-IDF of cased words and punctuation, alone and in pairs, and a linear SVM."""

from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from data_pipeline.documents import Documents
from herogeo.baselines.estimators import Estimator, Terms
from herogeo.baselines.vocabulary import canonical_texts
from herogeo.learning.method import Task
from herogeo.recipes import Recipe


class Tfidf(Estimator):
    """The one scikit-learn baseline that reads texts, and not trees."""

    @classmethod
    def unfitted(cls, task: Task) -> Pipeline:
        return make_pipeline(
            Terms(lowercase=False, token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), min_df=2),
            TfidfTransformer(sublinear_tf=True),
            LinearSVC(class_weight="balanced", random_state=task.recipe.seed),
        )

    @staticmethod
    def inputs(documents: Documents, recipe: Recipe) -> list[str]:
        if recipe.canonical:
            return canonical_texts(documents)
        return documents.rows["text"].tolist()
