"""What forests and bagging share: bags, members and the out-of-bag error."""
